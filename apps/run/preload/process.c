/* SPDX-License-Identifier: BSD-3-Clause */
/* fork(), and the end of the main thread or the process. */
#include "apps/run/preload/preload.h"

#include <stdlib.h>

enum { GATE_POLL_US = 1000, GATE_POLLS = 1000 };

/*
 * DPDK's start must not overlap a fork, whose child would keep the port, or the main thread's end,
 * which takes /proc/self with it. A handler for pthread_atfork() could not wait in our place: libc
 * would skip those that the start registers meanwhile.
 */
static _Atomic int starts;
static _Atomic int start_blockers;

static pthread_key_t main_key;
static _Atomic bool main_has_ended;
static _Atomic bool has_forked;

static void block_start(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (start_blockers++; starts > 0 && !in_library; start_blockers++) {
        start_blockers--;
        usleep(GATE_POLL_US);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

bool process_begin_start(void)
{
    starts++;
    /* The wait is bounded, since the program's fork handlers may be waiting for this thread. */
    for (int i = 0; start_blockers > 0 && i < GATE_POLLS; i++)
        usleep(GATE_POLL_US);
    return !main_has_ended;
}

void process_end_start(void)
{
    starts--;
}

static void at_end_of_main(void *unused)
{
    (void)unused;
    block_start();
    main_has_ended = true;
    start_blockers--;
}

static void after_fork_in_child(void)
{
    starts = start_blockers = 0;
    main_has_ended = false;
    pthread_setspecific(main_key, &main_key);
}

void process_install_hooks(void)
{
    if (pthread_key_create(&main_key, at_end_of_main) != 0)
        return;
    pthread_setspecific(main_key, &main_key);
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static pid_t end_fork(pid_t child)
{
    if (child != 0)
        start_blockers--;
    if (child > 0)
        has_forked = true;
    return child;
}

EXPORTED pid_t fork(void)
{
    block_start();
    return end_fork(LIBC(fork)());
}

EXPORTED int forkpty(int *amaster, char *name, const struct termios *termp,
                     const struct winsize *winp)
{
    block_start();
    return end_fork(LIBC(forkpty)(amaster, name, termp, winp));
}

static void release_all(void)
{
    for (int fd = 0; fd < descriptors_end; fd++)
        if (is_udpdks_socket(fd))
            library.release(fd);
}

/*
 * A child may still read the queued datagrams. The exit monitor releases them to the kernel, since
 * this thread may be in a signal handler or under a seccomp filter.
 */
static __attribute__((destructor)) void at_exit(void)
{
    if (has_forked)
        exit_monitor_run(release_all);
}

EXPORTED void _exit(int status)
{
    at_exit();
    LIBC(_exit)(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

/* libc's daemon() would bypass the fork() and _exit() above. */
EXPORTED int daemon(int nochdir, int noclose)
{
    pid_t child = fork();

    if (child > 0)
        _exit(0);
    if (child < 0 || setsid() < 0)
        return -1;
    if (!nochdir)
        chdir("/");
    if (noclose)
        return 0;

    int null = open("/dev/null", O_RDWR);

    if (null < 0)
        return -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    return 0;
}
