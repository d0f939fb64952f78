/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/daemon/observers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <syslog.h>
#include <unistd.h>

static struct {
    int connection;
    int process; /* a pidfd */
    int its_stderr;
    int log; /* the pipe's reading end */
} starter = {-1, -1, -1, -1};

void systemd_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct unix_address address;

    if (!path || (path[0] != '/' && path[0] != '@') ||
        unix_address_set(&address, path + (path[0] == '@'), path[0] == '@') < 0)
        return;

    int fd = unix_connect(&address, SOCK_DGRAM);

    if (fd >= 0)
        send(fd, state, strlen(state), MSG_NOSIGNAL);
    close_fd(&fd);
}

static bool is_null_device(int fd)
{
    struct stat file;
    struct stat null;

    return fstat(fd, &file) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(file.st_mode) &&
           file.st_rdev == null.st_rdev;
}

int starter_open(void)
{
    struct ucred peer;
    int ends[2];

    if (getsockopt(DAEMON_FD_STARTER, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) <
            0 ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    starter.connection = DAEMON_FD_STARTER;
    starter.process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    if (starter.process >= 0 && !is_null_device(STDERR_FILENO))
        starter.its_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    starter.log = ends[0];
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    return 0;
}

bool starter_report(const struct daemon_report *report)
{
    starter_relay_log();

    bool is_heard =
        starter.connection < 0 || unix_send(starter.connection, report, sizeof(*report), -1) == 0;

    close_fd(&starter.connection);
    return is_heard;
}

void starter_fds(struct pollfd fds[STARTER_FDS])
{
    fds[0] = (struct pollfd){starter.log, POLLIN, 0};
    fds[1] = (struct pollfd){starter.process, POLLIN, 0};
}

void starter_relay_log(void)
{
    char text[PIPE_BUF];

    for (ssize_t length;
         starter.log >= 0 && (length = read(starter.log, text, sizeof(text) - 1)) > 0;) {
        /* A reader that has stalled must not stall the daemon. */
        if (starter.its_stderr >= 0 && wait_for_fd(starter.its_stderr, POLLOUT, 0) &&
            write(starter.its_stderr, text, (size_t)length) == length)
            continue;
        text[length] = '\0';
        for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;)
            if (line[0])
                syslog(LOG_DAEMON | LOG_NOTICE, "%s", line);
    }
    if (starter.process >= 0 && wait_for_fd(starter.process, POLLIN, 0)) {
        close_fd(&starter.process);
        close_fd(&starter.its_stderr);
    }
}

void starter_disown(void)
{
    close_fd(&starter.connection);
    close_fd(&starter.process);
    close_fd(&starter.its_stderr);
    close_fd(&starter.log);
}
