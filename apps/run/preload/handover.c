/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A reader that bypasses the preload sees only the kernel socket. So a socket is released to the
 * kernel, with its queued datagrams, before it gets to one.
 */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

bool is_udp(int fd)
{
    int error = errno;
    int protocol = 0;
    int type = 0;

    LIBC(getsockopt)(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    if (protocol == IPPROTO_UDP)
        LIBC(getsockopt)(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    errno = error;
    return type == SOCK_DGRAM;
}

void hand_over(int fd, const char *reason)
{
    int error = errno;

    if (is_udpdks_socket(fd))
        library.release_for(fd, reason);
    errno = error;
}

void hand_over_inherited(void)
{
    /* The child of a vfork() may have put another file in a socket's place. */
    for (int fd = 0; !in_library && fd < descriptors_end; fd++)
        if (is_udpdks_socket(fd) && LIBC(fcntl)(fd, F_GETFD) == 0 && is_udp(fd))
            hand_over(fd, "it stays open across an exec");
}

void hand_over_for_clone(unsigned long flags)
{
    for (int fd = 0; !in_library && !(flags & CLONE_VM) && fd < descriptors_end; fd++)
        hand_over(fd, "its process has a child by _Fork or clone");
}

EXPORTED pid_t _Fork(void) /* NOLINT(bugprone-reserved-identifier, cert-dcl*) */
{
    hand_over_for_clone(0);
    return LIBC(_Fork)();
}

/* Like libc's, it reads three more arguments however many there are. */
EXPORTED __attribute__((no_sanitize_address)) int clone(int (*fn)(void *arg), void *child_stack,
                                                        int flags, void *arg, ...)
{
    va_list rest;

    va_start(rest, arg);

    pid_t *parent_tid = va_arg(rest, pid_t *);
    void *tls = va_arg(rest, void *);
    pid_t *child_tid = va_arg(rest, pid_t *);

    va_end(rest);
    hand_over_for_clone((unsigned)flags);
    return LIBC(clone)(fn, child_stack, flags, arg, parent_tid, tls, child_tid);
}

void hand_over_passed(const struct msghdr *message)
{
    const char *control = message->msg_control;
    struct cmsghdr header;

    for (size_t at = 0; control && at + sizeof(header) <= message->msg_controllen;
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
            hand_over(fd, "it is passed on with SCM_RIGHTS");
        }
    }
}

/* libc's streams make their system calls directly. */
EXPORTED FILE *fdopen(int fd, const char *modes)
{
    hand_over(fd, "it is given to fdopen");
    return LIBC(fdopen)(fd, modes);
}

EXPORTED ssize_t splice(int fdin, off64_t *offin, int fdout, off64_t *offout, size_t len,
                        unsigned int flags)
{
    hand_over(fdin, REASON_SPLICE);
    hand_over(fdout, REASON_SPLICE); /* or its datagrams would pass those that udpdk has queued */
    return LIBC(splice)(fdin, offin, fdout, offout, len, flags);
}

EXPORTED ssize_t sendfile(int out_fd, int in_fd, off_t *offset, size_t count)
{
    hand_over(in_fd, "it is given to sendfile");
    hand_over(out_fd, "it is given to sendfile");
    return LIBC(sendfile)(out_fd, in_fd, offset, count);
}

EXPORTED __typeof__(sendfile64) sendfile64 __attribute__((alias("sendfile")));
