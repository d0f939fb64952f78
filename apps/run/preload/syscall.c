/* SPDX-License-Identifier: BSD-3-Clause */
/* syscall(), by which some programs make the calls that older C libraries lacked. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { ARGUMENTS = 6 };

union argument {
    long number;
    void *pointer;
};

/* Unlike the calls that it stands for, syscall() is no cancellation point. */
static long call_by_name(long number, const union argument a[ARGUMENTS])
{
    int fd = (int)a[0].number;
    int cancel_state;
    long result;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (number == SYS_sendmmsg)
        result = sendmmsg(fd, a[1].pointer, (unsigned)a[2].number, (int)a[3].number);
    else if (number == SYS_recvmmsg)
        result = recvmmsg(fd, a[1].pointer, (unsigned)a[2].number, (int)a[3].number, a[4].pointer);
    else if (number == SYS_dup3)
        result = dup3(fd, (int)a[1].number, (int)a[2].number);
    else if (number == SYS_close_range)
        result = close_range((unsigned)fd, (unsigned)a[1].number, (int)a[2].number);
    else
        result = close(fd);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}

/* Linux's own asynchronous I/O, as libaio makes it. */
static void hand_over_submitted(struct iocb *const *requests, long count)
{
    for (long i = 0; descriptors_end > 0 && requests && i < count && requests[i]; i++)
        hand_over((int)requests[i]->aio_fildes, "it is given to io_submit");
}

/* Like libc's, it reads six arguments however many there are. */
EXPORTED __attribute__((no_sanitize_address)) long syscall(long sysno, ...)
{
    union argument a[ARGUMENTS];
    va_list rest;

    va_start(rest, sysno);
    for (int i = 0; i < ARGUMENTS; i++)
        a[i].number = va_arg(rest, long);
    va_end(rest);
    switch (sysno) {
    case SYS_sendmmsg:
    case SYS_recvmmsg:
    case SYS_dup3:
    case SYS_close_range:
    case SYS_close:
        return call_by_name(sysno, a);
    case SYS_splice:
        hand_over((int)a[0].number, REASON_SPLICE);
        break;
    case SYS_clone:
        hand_over_for_clone((unsigned long)a[0].number);
        break;
    case SYS_clone3: /* its structure begins with the flags */
        hand_over_for_clone(a[0].pointer ? *(const uint64_t *)a[0].pointer : CLONE_VM);
        break;
    case SYS_io_submit:
        hand_over_submitted(a[2].pointer, a[1].number);
        break;
    case SYS_io_uring_setup:
        if (io_uring_admit(__builtin_return_address(0)))
            break;
        errno = ENOSYS;
        return -1;
    default:
        break;
    }
    return LIBC(syscall)(sysno, a[0].number, a[1].number, a[2].number, a[3].number, a[4].number,
                         a[5].number);
}
