/* SPDX-License-Identifier: BSD-3-Clause */
/* syscall(), by which some programs make the calls that older C libraries lacked. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <stdarg.h>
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
    case SYS_io_uring_setup:
        /* io_uring would bypass udpdk. After ENOSYS, libuv uses ordinary calls. */
        errno = ENOSYS;
        return -1;
    default:
        break;
    }

    long result = LIBC(syscall)(sysno, a[0].number, a[1].number, a[2].number, a[3].number,
                                a[4].number, a[5].number);

    /* Its commands return a descriptor, or 0. */
    return sysno == SYS_bpf && result > 0 ? guard_track((int)result) : result;
}
