/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BACKLOG = 512 };

int unix_address_set(struct unix_address *address, const char *path, bool abstract)
{
    size_t length = strlen(path);

    if (length >= sizeof(address->name.sun_path))
        return -ENAMETOOLONG;
    /* One byte more either way: an abstract name starts with a NUL, and a path ends with one. */
    *address = (struct unix_address){
        .name.sun_family = AF_UNIX,
        .size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + 1),
    };
    memcpy(address->name.sun_path + abstract, path, length);
    return 0;
}

static int close_with_error(int fd)
{
    int error = errno;

    close_fd(&fd);
    return -error;
}

int unix_listen(const struct unix_address *address, int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (const struct sockaddr *)&address->name, address->size) < 0 ||
        listen(fd, BACKLOG) < 0)
        return close_with_error(fd);
    return fd;
}

int unix_connect(const struct unix_address *address, int type)
{
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->name, address->size) < 0)
        return close_with_error(fd);
    return fd;
}

int unix_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(UNIX_MAX_FDS * sizeof(int))];
};

int unix_send_fds(int socket, const void *data, size_t size, const int *fds, unsigned count)
{
    size_t bytes = count * sizeof(*fds);
    union rights rights = {.header = {CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = count > 0 ? CMSG_LEN(bytes) : 0};

    if (count > UNIX_MAX_FDS)
        return -EINVAL;
    memcpy(rights.space + CMSG_LEN(0), fds, bytes);
    /* The preload's sendmsg() would take a socket that is passed for the program's doing. */
    return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t unix_receive_fds(int socket, void *data, size_t size, int *fds, unsigned *count)
{
    /* The kernel closes those that do not fit. CMSG_SPACE() would leave room for one more. */
    size_t room = CMSG_LEN((*count < UNIX_MAX_FDS ? *count : UNIX_MAX_FDS) * sizeof(*fds));
    union rights rights;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = room};
    ssize_t length = syscall(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);

    *count = 0;
    if (length < 0)
        return -errno;
    if (message.msg_controllen > CMSG_LEN(0) && rights.header.cmsg_type == SCM_RIGHTS)
        *count = (unsigned)((rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(*fds));
    memcpy(fds, rights.space + CMSG_LEN(0), *count * sizeof(*fds));
    return length;
}

int unix_send(int socket, const void *data, size_t size, int fd)
{
    return unix_send_fds(socket, data, size, &fd, fd >= 0);
}

ssize_t unix_receive(int socket, void *data, size_t size, int *fd)
{
    *fd = -1;

    ssize_t length = unix_receive_fds(socket, data, size, fd, &(unsigned){1});

    if (length == 0) /* which callers take for the end */
        close_fd(fd);
    return length;
}

void close_fd(int *fd)
{
    int closing = *fd;
    int cancel_state;

    *fd = -1; /* first, for a fork() in another thread */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (closing >= 0)
        close(closing);
    pthread_setcancelstate(cancel_state, NULL);
}

bool wait_for_fd(int fd, short events, int timeout_ms)
{
    struct pollfd wanted = {.fd = fd, .events = events};
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    long result;

    do
        result = syscall(SYS_ppoll, &wanted, 1, &timeout, NULL, 0);
    while (result < 0 && errno == EINTR);
    return result > 0;
}
