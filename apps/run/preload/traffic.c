/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that send and receive. */
#include "apps/run/preload/preload.h"

#include <errno.h>

#define ONE(is_moved, message) ((struct moved){(is_moved), (size_t)result, .header = (message)})
#define BATCH(messages) ((struct moved){result, .vector = (messages)})

/*
 * The body of a send or receive call. `moved` is what its `result` stands for. A
 * signal handler that has interrupted a udpdk call uses the kernel socket.
 */
#define DATA_CALL(direction, flags, moved, name, fd, ...)                                         \
    do {                                                                                          \
        if (!unlikely(counts) && !is_udpdks_socket(fd))                                           \
            return LIBC(name)(fd, __VA_ARGS__);                                                   \
                                                                                                  \
        struct tally tally = unlikely(counts) ? tally_begin(fd) : (struct tally){fd, true, 0, 0}; \
        __auto_type result = tally.was_udpdks ? library.name(fd, __VA_ARGS__) : -1;               \
                                                                                                  \
        if (!tally.was_udpdks || unlikely(result < 0 && errno == EDEADLK)) {                      \
            tally.was_udpdks = false;                                                             \
            result = LIBC(name)(fd, __VA_ARGS__);                                                 \
        }                                                                                         \
        if (unlikely(counts))                                                                     \
            tally_end(&tally, direction, flags, moved);                                           \
        return result;                                                                            \
    } while (0)

EXPORTED ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    DATA_CALL(SENT, flags, ONE(result >= 0, NULL), send, fd, buf, n, flags);
}

EXPORTED ssize_t sendto(int fd, const void *buf, size_t n, int flags, __CONST_SOCKADDR_ARG addr,
                        socklen_t addr_len)
{
    DATA_CALL(SENT, flags, ONE(result >= 0, NULL), sendto, fd, buf, n, flags, addr.__sockaddr__,
              addr_len);
}

EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (descriptors_end > 0 && message && message->msg_control && !is_udpdks_socket(fd))
        hand_over_passed(message);
    DATA_CALL(SENT, flags, ONE(result >= 0, message), sendmsg, fd, message, flags);
}

/* For --stats, which could not tell which of a batch's GSO messages have taken which path. */
static int send_one_by_one(int fd, struct mmsghdr *vector, unsigned count, int flags)
{
    int sent = 0;

    while ((unsigned)sent < count && sent < UIO_MAXIOV) {
        ssize_t length = sendmsg(fd, &vector[sent].msg_hdr, flags);

        if (length < 0)
            return sent > 0 ? sent : -1;
        vector[sent++].msg_len = (unsigned)length;
    }
    return sent;
}

EXPORTED int sendmmsg(int fd, struct mmsghdr *vmessages, unsigned int vlen, int flags)
{
    if (!is_udpdks_socket(fd)) {
        for (unsigned i = 0; descriptors_end > 0 && vmessages && i < vlen && i < UIO_MAXIOV; i++)
            hand_over_passed(&vmessages[i].msg_hdr);
    } else if (unlikely(counts) && is_any_segmented(fd, vmessages, vlen)) {
        return send_one_by_one(fd, vmessages, vlen, flags);
    }
    DATA_CALL(SENT, flags, BATCH(vmessages), sendmmsg, fd, vmessages, vlen, flags);
}

EXPORTED ssize_t write(int fd, const void *buf, size_t n)
{
    DATA_CALL(SENT, 0, ONE(result >= 0, NULL), write, fd, buf, n);
}

EXPORTED ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    DATA_CALL(SENT, 0, ONE(result > 0, NULL), writev, fd, iovec, count);
}

EXPORTED ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    DATA_CALL(RECEIVED, flags, ONE(result >= 0, NULL), recv, fd, buf, n, flags);
}

EXPORTED ssize_t recvfrom(int fd, void *buf, size_t n, int flags, __SOCKADDR_ARG addr,
                          socklen_t *addr_len)
{
    DATA_CALL(RECEIVED, flags, ONE(result >= 0, NULL), recvfrom, fd, buf, n, flags,
              addr.__sockaddr__, addr_len);
}

EXPORTED ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    DATA_CALL(RECEIVED, flags, ONE(result >= 0, message), recvmsg, fd, message, flags);
}

EXPORTED int recvmmsg(int fd, struct mmsghdr *vmessages, unsigned int vlen, int flags,
                      struct timespec *tmo)
{
    DATA_CALL(RECEIVED, flags, BATCH(vmessages), recvmmsg, fd, vmessages, vlen, flags, tmo);
}

EXPORTED ssize_t read(int fd, void *buf, size_t nbytes)
{
    DATA_CALL(RECEIVED, 0, ONE(result >= 0 && nbytes > 0, NULL), read, fd, buf, nbytes);
}

EXPORTED ssize_t readv(int fd, const struct iovec *iovec, int count)
{
    DATA_CALL(RECEIVED, 0, ONE(result > 0, NULL), readv, fd, iovec, count);
}

/* At the offset -1 these two are readv() and writev(). */
EXPORTED ssize_t preadv2(int fp, const struct iovec *iovec, int count, off_t offset, int flags)
{
    if (offset == -1 && flags == 0)
        return readv(fp, iovec, count);
    if (offset == -1)
        hand_over(fp, "it is given to preadv2 with flags");
    return LIBC(preadv2)(fp, iovec, count, offset, flags);
}

EXPORTED ssize_t pwritev2(int fd, const struct iovec *iodev, int count, off_t offset, int flags)
{
    if (offset == -1 && flags == 0)
        return writev(fd, iodev, count);
    return LIBC(pwritev2)(fd, iodev, count, offset, flags);
}

EXPORTED __typeof__(preadv64v2) preadv64v2 __attribute__((alias("preadv2")));
EXPORTED __typeof__(pwritev64v2) pwritev64v2 __attribute__((alias("pwritev2")));
