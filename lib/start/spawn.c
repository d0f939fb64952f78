/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/start/spawn.h"

#include "poller/clock.h"
#include "poller/protocol.h"
#include "poller/unix_socket.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FDS = POLLER_FD_END - POLLER_FD_LIFELINE, EXIT_TIMEOUT_MS = 1000, DEATH_MS = 500 };

/* From the library's folder: where it is installed, and where it is built. */
static const char *const places[] = {POLLER_INSTALL_PATH, POLLER_BUILD_PATH};

static bool find_program(char path[PATH_MAX])
{
    char library[PATH_MAX];
    Dl_info self;

    if (!dladdr(places, &self) || !realpath(self.dli_fname, library))
        return false;

    const char *folder = dirname(library);

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++)
        if (snprintf(path, PATH_MAX, "%s/%s", folder, places[i]) < PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
    return false;
}

/* `sources` lie above the numbers that they get, so that no dup2() overwrites a later one. */
static int spawn_with(char *const argv[], const int *sources, int count, bool silent, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    char path[PATH_MAX];

    if (!find_program(path))
        return -ENOENT;

    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&actions, sources[i], POLLER_FD_LIFELINE + i);
    posix_spawn_file_actions_addclosefrom_np(&actions, POLLER_FD_LIFELINE + count);
    for (int fd = STDIN_FILENO; fd <= (silent ? STDERR_FILENO : STDOUT_FILENO); fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    /* A group of its own keeps the terminal's signals from it. The rest it inherits blocked. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    int error = posix_spawn(pid, path, &actions, &attributes, argv, environ);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}

int spawn_poller(const struct arguments *arguments, const int *fds, int fd_count, bool silent,
                 pid_t *pid)
{
    int sources[MAX_FDS] = {0};
    int lifeline[2];
    int count = 0;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, lifeline) < 0)
        return -errno;
    for (; count <= fd_count && count < MAX_FDS; count++) {
        sources[count] =
            fcntl(count == 0 ? lifeline[1] : fds[count - 1], F_DUPFD_CLOEXEC, POLLER_FD_END);
        if (sources[count] < 0)
            break;
    }

    int result =
        count <= fd_count ? -EMFILE : spawn_with(arguments->values, sources, count, silent, pid);

    while (count > 0)
        close(sources[--count]);
    close(lifeline[1]);
    if (result < 0)
        close(lifeline[0]);
    return result < 0 ? result : lifeline[0];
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
