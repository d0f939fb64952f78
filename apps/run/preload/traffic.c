/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that send and receive. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <string.h>

/*
 * The body of a send or receive call. `datagrams` is the number that its `result` stands for. A
 * signal handler that has interrupted a udpdk call uses the kernel socket.
 */
#define DATA_CALL(direction, flags, datagrams, name, fd, ...)                                  \
    do {                                                                                       \
        if (!unlikely(counts) && !is_udpdks_socket(fd))                                        \
            return LIBC(name)(fd, __VA_ARGS__);                                                \
                                                                                               \
        struct tally tally = unlikely(counts) ? tally_begin(fd) : (struct tally){fd, true, 0}; \
        __auto_type result = tally.was_udpdks ? library.name(fd, __VA_ARGS__) : -1;            \
                                                                                               \
        if (!tally.was_udpdks || unlikely(result < 0 && errno == EDEADLK)) {                   \
            tally.was_udpdks = false;                                                          \
            result = LIBC(name)(fd, __VA_ARGS__);                                              \
        }                                                                                      \
        if (unlikely(counts))                                                                  \
            tally_end(&tally, direction, flags, datagrams);                                    \
        return result;                                                                         \
    } while (0)

EXPORTED ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    DATA_CALL(SENT, flags, result >= 0, send, fd, buf, n, flags);
}

EXPORTED ssize_t sendto(int fd, const void *buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
                        socklen_t addr_len)
{
    DATA_CALL(SENT, flags, result >= 0, sendto, fd, buf, n, flags, addr.__sockaddr__, addr_len);
}

/* Another process can use a socket only if it has been released to the kernel. */
static void release_passed_sockets(const struct msghdr *message)
{
    const char *control = message->msg_control;
    struct cmsghdr header;

    for (size_t at = 0; at + sizeof(header) <= message->msg_controllen;
         at += CMSG_ALIGN(header.cmsg_len)) {
        memcpy(&header, control + at, sizeof(header));
        if (header.cmsg_len < sizeof(header) || header.cmsg_len > message->msg_controllen - at)
            return;
        if (header.cmsg_level != SOL_SOCKET || header.cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t item = sizeof(header); item + sizeof(int) <= header.cmsg_len;
             item += sizeof(int)) {
            int fd;

            memcpy(&fd, control + at + item, sizeof(fd));
            if (is_udpdks_socket(fd))
                library.release_for(fd, "it is passed on with SCM_RIGHTS");
        }
    }
}

EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (descriptors_end > 0 && message && message->msg_control && !is_udpdks_socket(fd))
        release_passed_sockets(message);
    DATA_CALL(SENT, flags, result >= 0, sendmsg, fd, message, flags);
}

EXPORTED int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned int vlen, int flags)
{
    DATA_CALL(SENT, flags, result, sendmmsg, fd, vmessages, vlen, flags);
}

EXPORTED ssize_t write(int fd, const void *buf, size_t n)
{
    DATA_CALL(SENT, 0, result >= 0, write, fd, buf, n);
}

EXPORTED ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    DATA_CALL(SENT, 0, result > 0, writev, fd, iovec, count);
}

EXPORTED ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    DATA_CALL(RECEIVED, flags, result >= 0, recv, fd, buf, n, flags);
}

EXPORTED ssize_t recvfrom(int fd, void *buf, size_t n, int flags, __SOCKADDR_ARG addr,
                          socklen_t *addr_len)
{
    DATA_CALL(RECEIVED, flags, result >= 0, recvfrom, fd, buf, n, flags, addr.__sockaddr__,
              addr_len);
}

EXPORTED ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    DATA_CALL(RECEIVED, flags, result >= 0, recvmsg, fd, message, flags);
}

EXPORTED int recvmmsg(int fd, struct mmsghdr *vmessages, unsigned int vlen, int flags,
                      struct timespec *tmo)
{
    DATA_CALL(RECEIVED, flags, result, recvmmsg, fd, vmessages, vlen, flags, tmo);
}

EXPORTED ssize_t read(int fd, void *buf, size_t nbytes)
{
    DATA_CALL(RECEIVED, 0, result >= 0 && nbytes > 0, read, fd, buf, nbytes);
}

EXPORTED ssize_t readv(int fd, const struct iovec *iovec, int count)
{
    DATA_CALL(RECEIVED, 0, result > 0, readv, fd, iovec, count);
}
