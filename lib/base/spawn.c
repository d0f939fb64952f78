/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/spawn.h"

#include "poller/base/clock.h"
#include "poller/base/installed.h"
#include "poller/base/log.h"
#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FDS = POLLER_FD_END - POLLER_FD_LIFELINE, EXIT_TIMEOUT_MS = 1000, DEATH_MS = 500 };
enum { LAUNCH_STACK_SIZE = 1 << 16 };

/* A program and its descriptors, which lie above the numbers that they get. */
struct launch {
    char *const *argv;
    char *const *environment;
    const int *sources;
    int count;
    bool silent;
    bool is_detached;
    bool has_own_session;
    bool is_under_preload;

    char path[PATH_MAX];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;
    int error;
};

static __typeof__(posix_spawn) *libc_spawn;

static __attribute__((constructor)) void find_spawn(void)
{
    libc_spawn = dlsym(RTLD_NEXT, "posix_spawn");
}

static int run_program(void *context)
{
    struct launch *launch = context;
    /* The preload's would hand the program's sockets over to the kernel. */
    __typeof__(posix_spawn) *spawn = launch->is_under_preload ? libc_spawn : posix_spawn;

    launch->error = spawn(&launch->pid, launch->path, &launch->actions, &launch->attributes,
                          launch->argv, launch->environment);
    return 0;
}

/* The one that the sanitizers leave alone: they take clone() for a fork. */
extern __typeof__(clone) __clone;

/*
 * From a child that ends at once, and raises no SIGCHLD. A program that waits for all of its
 * children would wait for ever for one of ours.
 */
static void run_as_orphan(struct launch *launch)
{
    char *stack = malloc(LAUNCH_STACK_SIZE);
    pid_t child =
        stack ? __clone(run_program, stack + LAUNCH_STACK_SIZE, CLONE_VM | CLONE_VFORK, launch)
              : -1;

    if (child < 0)
        launch->error = errno;
    else
        waitpid(child, NULL, __WALL);
    free(stack);
}

static int spawn_with(struct launch *launch)
{
    posix_spawn_file_actions_t *actions = &launch->actions;

    if (!find_installed(launch->argv[0], launch->path))
        return -ENOENT;

    launch->is_under_preload = log_is_preloaded();
    posix_spawn_file_actions_init(actions);
    for (int i = 0; i < launch->count; i++)
        posix_spawn_file_actions_adddup2(actions, launch->sources[i], POLLER_FD_LIFELINE + i);
    posix_spawn_file_actions_addclosefrom_np(actions, POLLER_FD_LIFELINE + launch->count);
    for (int fd = STDIN_FILENO; fd <= (launch->silent ? STDERR_FILENO : STDOUT_FILENO); fd++)
        posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);

    /* A group of its own keeps the terminal's signals from it. The rest it inherits blocked. */
    posix_spawnattr_init(&launch->attributes);
    posix_spawnattr_setflags(&launch->attributes,
                             launch->has_own_session ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP);
    if (launch->is_detached)
        run_as_orphan(launch);
    else
        run_program(launch);
    posix_spawnattr_destroy(&launch->attributes);
    posix_spawn_file_actions_destroy(actions);
    return -launch->error;
}

/* Its first descriptor is one of a socket pair. Returns the other. */
static int spawn_connected(struct launch *launch, int type, const int *fds, int fd_count)
{
    int sources[MAX_FDS] = {0};
    int lifeline[2];
    int count = 0;

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, lifeline) < 0)
        return -errno;
    for (; count <= fd_count && count < MAX_FDS; count++) {
        sources[count] =
            fcntl(count == 0 ? lifeline[1] : fds[count - 1], F_DUPFD_CLOEXEC, POLLER_FD_END);
        if (sources[count] < 0)
            break;
    }
    launch->sources = sources;
    launch->count = count;

    int result = count <= fd_count ? -EMFILE : spawn_with(launch);

    launch->sources = NULL;
    while (count > 0)
        close(sources[--count]);
    close(lifeline[1]);
    if (result < 0)
        close(lifeline[0]);
    return result < 0 ? result : lifeline[0];
}

int spawn_poller(const struct arguments *arguments, const int *fds, int fd_count, bool silent,
                 pid_t *pid)
{
    struct launch launch = {.argv = arguments->values, .environment = environ, .silent = silent};
    int result = spawn_connected(&launch, SOCK_SEQPACKET, fds, fd_count);

    *pid = launch.pid;
    return result;
}

int spawn_monitor(void)
{
    char pid[16];
    struct launch launch = {.argv = (char *[]){"udpdk-monitor", pid, NULL},
                            .environment = (char *[]){NULL},
                            .silent = true,
                            .is_detached = true};

    snprintf(pid, sizeof(pid), "%d", getpid());
    return spawn_connected(&launch, SOCK_STREAM, NULL, 0);
}

int spawn_daemon(char *const argv[], char *variable, bool silent)
{
    size_t count = 0;

    while (environ && environ[count])
        count++;

    char **environment = calloc(count + 2, sizeof(*environment));
    struct launch launch = {.argv = argv,
                            .environment = environment,
                            .silent = silent,
                            .is_detached = true,
                            .has_own_session = true};

    if (!environment)
        return -ENOMEM;
    environment[0] = variable;
    /* The program's service manager must not take the daemon's word for the program's. */
    for (size_t i = 0, kept = 1; i < count; i++)
        if (fnmatch("LD_PRELOAD=*", environ[i], 0) != 0 &&
            fnmatch("NOTIFY_SOCKET=*", environ[i], 0) != 0)
            environment[kept++] = environ[i];

    int result = spawn_connected(&launch, SOCK_SEQPACKET, NULL, 0);

    free(environment);
    return result;
}

int spawn_http(int listener)
{
    struct launch launch = {.argv = (char *[]){"udpdk-http", NULL},
                            .environment = (char *[]){NULL},
                            .silent = true,
                            .has_own_session = true};

    return spawn_connected(&launch, SOCK_SEQPACKET, &listener, 1);
}

void kill_poller(pid_t pid, int lifeline)
{
    /* While the lifeline holds, the process lives, and so the id is still its own. */
    if (wait_for_fd(lifeline, POLLRDHUP, 0))
        return;
    kill(pid, SIGKILL);
    /* A frozen process dies only when it thaws, but it never runs again. */
    if (!wait_for_fd(lifeline, POLLRDHUP, DEATH_MS))
        shutdown(lifeline, SHUT_RDWR);
}

void await_poller_end(pid_t pid, int lifeline)
{
    if (!wait_for_fd(lifeline, POLLRDHUP, EXIT_TIMEOUT_MS))
        kill_poller(pid, lifeline);
}

void reap_poller(pid_t pid, int *lifeline)
{
    await_poller_end(pid, *lifeline);
    /* A debugger or a freezer may keep it from us. And the host may reap all children itself. */
    for (int ms = 0; ms < DEATH_MS && waitpid(pid, NULL, WNOHANG) == 0; ms++)
        sleep_us(US_PER_MS);
    close_fd(lifeline);
}
