/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/stats.h"

#include "apps/common/cli.h"
#include "apps/run/children.h"
#include "apps/run/preload/settings.h"
#include "apps/run/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void give_up(const char *what)
{
    complain("cannot %s: %s", what, strerror(errno));
    exit(EXIT_CANNOT_START);
}

/* Its descriptor is inherited, with a number that programs do not expect to get. */
static const struct counts *share_counts(void)
{
    int fd = memfd_create("udpdk-run", MFD_ALLOW_SEALING);
    int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD, MIN(FD_SETSIZE, getdtablesize() * 3L / 4));
    char path[64];

    if (moved >= 0) {
        close(fd);
        fd = moved;
    }
    if (fd < 0 || ftruncate(fd, sizeof(struct counts)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        give_up("make the counters");

    void *counts = mmap(NULL, sizeof(struct counts), PROT_READ, MAP_SHARED, fd, 0);

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
    if (counts == MAP_FAILED || access(path, W_OK) < 0 || setenv(SETTING_COUNTS, path, 1) < 0)
        give_up("share the counters through /proc");
    return counts;
}

/* Returns the child's status. All signals are blocked. */
static int follow(pid_t child, const struct witness *witness, const sigset_t *all)
{
    siginfo_t info;
    sigset_t pending;
    int status;

    for (;;) {
        if (sigwaitinfo(all, &info) < 0)
            continue;
        if (info.si_signo == SIGCHLD && info.si_code > 0) {
            if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) {
                children_reap(child, witness->pid);
                continue;
            }
            if (!WIFSTOPPED(status))
                return status;
            /* Stopping would discard a SIGCONT that is still to be passed on. */
            if (sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT))
                raise(SIGSTOP);
        } else if (info.si_pid == witness->pid ||
                   (witness_has_seen(witness, &info) && getpgid(child) == getpgrp())) {
            continue; /* the child has it already */
        } else if (info.si_code == SI_QUEUE) {
            sigqueue(child, info.si_signo, info.si_value);
        } else if (info.si_code <= 0 || info.si_signo == SIGHUP) {
            kill(child, info.si_signo); /* the terminal's other signals have reached it too */
        }
    }
}

/* Returns when the processes that the program has left behind have ended too. */
static void follow_background(const char *name, const sigset_t *all)
{
    /* A helper that ends with the program is not worth a message. */
    const struct timespec *until_message = &(struct timespec){.tv_sec = 1};
    siginfo_t info;

    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended > 0)
            continue;
        if (children_are_all_set_aside())
            break;
        if (sigtimedwait(all, &info, until_message) > 0) {
            /* Of the terminal's signals, only those that end a program. */
            if (info.si_code <= 0 || info.si_signo == SIGINT || info.si_signo == SIGQUIT)
                children_signal(info.si_signo, info.si_code > 0);
        } else if (errno == EAGAIN) {
            complain("%s goes on in the background; the counts come when it ends", name);
            until_message = NULL;
        }
    }
}

static void print_counts(const struct counts *counts, bool as_json)
{
    static const char *const names[PATHS] = {"udpdk", "kernel", "same_host"};
    static const char *const words[PATHS] = {"udpdk", "the kernel", "same-host peers"};
    json_t *paths = json_object();

    for (enum path path = 0; path < PATHS; path++) {
        json_int_t sent = (json_int_t)counts->datagrams[path][SENT];
        json_int_t received = (json_int_t)counts->datagrams[path][RECEIVED];

        json_object_set_new(paths, names[path],
                            json_pack("{s:I, s:I}", "sent", sent, "received", received));
        if (!as_json && (path != BY_PEERS || sent + received > 0 || getenv(SETTING_SAME_HOST)))
            complain("through %s: %lld datagrams sent, %lld received", words[path], sent, received);
    }
    if (as_json)
        print_json(stderr, paths);
    else
        json_decref(paths);
}

static _Noreturn void end_by_signal(int number)
{
    sigset_t one;

    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* the core that matters is the program's */
    signal(number, SIG_DFL);
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    exit(128 + number);
}

void stats_fork(const char *name, bool as_json)
{
    const struct counts *counts = share_counts();
    struct sigaction on_child;
    sigset_t all;
    sigset_t before;
    pid_t parent = getpid();

    children_set_aside();
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        give_up("follow the program's children");
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    int may_run = eventfd(0, EFD_CLOEXEC); /* once the witness is there */
    pid_t child = may_run < 0 ? -1 : fork();

    if (child < 0)
        give_up("fork");
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
            eventfd_read(may_run, &(eventfd_t){0}) < 0)
            _exit(EXIT_CANNOT_START);
        sigaction(SIGCHLD, &on_child, NULL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }

    struct witness witness;

    if (!witness_start(&witness, child))
        give_up("fork");
    eventfd_write(may_run, 1);

    int status = follow(child, &witness, &all);

    witness_stop(&witness);
    if (status == 0)
        follow_background(name, &all);
    print_counts(counts, as_json);
    if (WIFSIGNALED(status))
        end_by_signal(WTERMSIG(status));
    exit(WEXITSTATUS(status));
}
