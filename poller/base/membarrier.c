/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/membarrier.h"

#include "poller/base/clock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A core's pending stores become visible in well under a microsecond. */
enum { STORES_DRAIN_US = 100 };

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

void fence_heavy(void)
{
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
        return;
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0)
        return;
    /* A seccomp filter may begin to refuse it at any time, when threads already rely on it. */
    atomic_thread_fence(memory_order_seq_cst);
    sleep_us(STORES_DRAIN_US);
}
