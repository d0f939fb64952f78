/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/random.h"

#include "poller/base/clock.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t random_u64(void)
{
    /* Stays if a seccomp filter refuses the call, or the kernel has only just started. */
    uint64_t value = __builtin_bswap64(clock_now() * UINT64_C(0x9e3779b97f4a7c15));
    int error = errno;

    syscall(SYS_getrandom, &value, sizeof(value), GRND_NONBLOCK);
    errno = error;
    return value;
}
