/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/interrupt.h"

#include "lib/fd/call.h"

#include <udpdk/udpdk.h>

enum { RECENT_NS = 100000000, INTERRUPTER_POLL_US = 20 };

static _Atomic uint64_t interrupted_at_ns;
static _Atomic uint32_t interrupters;

void udpdk_interrupt(int signum)
{
    int error = errno;

    (void)signum;
    atomic_store(&interrupted_at_ns, clock_monotonic_ns());
    atomic_fetch_add(&interrupters, 1);

    struct shared *shared = calls_instance();

    if (shared)
        sleepers_wake(&shared->sleepers, WAKE_ALL);
    atomic_fetch_sub(&interrupters, 1);
    errno = error;
}

void interrupts_stop(void)
{
    while (atomic_load(&interrupters) > 0)
        sleep_us(INTERRUPTER_POLL_US);
    atomic_store(&interrupted_at_ns, 0);
}

void interrupts_init_thread(struct caller *self)
{
    self->interrupt_seen_ns = clock_monotonic_ns() - RECENT_NS;
}

bool interrupt_is_pending(const struct caller *self)
{
    return load_relaxed(&interrupted_at_ns) > self->interrupt_seen_ns;
}

void interrupt_acknowledge(struct caller *self)
{
    self->interrupt_seen_ns = RTE_MAX(self->interrupt_seen_ns, load_relaxed(&interrupted_at_ns));
}
