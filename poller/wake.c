/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/wake.h"

#include "poller/clock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <rte_branch_prediction.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

struct bells bells = {-1, -1};

int bells_open(void)
{
    bells.poller = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bells.watcher = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bells.poller < 0 || bells.watcher < 0 ? -errno : 0;
}

void bells_close(void)
{
    if (bells.poller >= 0)
        close(bells.poller);
    if (bells.watcher >= 0)
        close(bells.watcher);
    bells = (struct bells){-1, -1};
}

void bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void bell_silence(int bell)
{
    eventfd_t rings;

    eventfd_read(bell, &rings);
}

void sleepers_wake(struct sleepers *sleepers, uint32_t bits)
{
    if (unlikely(atomic_load(&sleepers->watcher_bit) & bits))
        bell_ring(bells.watcher);
    if (unlikely(atomic_load(&sleepers->bits) & bits)) {
        /* Whoever set one of these bits has its ticket, so the new word keeps it awake. */
        atomic_fetch_and(&sleepers->bits, ~bits);
        atomic_fetch_add(&sleepers->word, 1);
        syscall(SYS_futex, &sleepers->word, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, bits);
    }
}

uint32_t sleepers_announce(struct sleepers *sleepers, uint32_t bit)
{
    uint32_t ticket = atomic_load(&sleepers->word);

    atomic_fetch_add(&sleepers->count, 1);
    atomic_fetch_or(&sleepers->bits, bit);
    atomic_thread_fence(memory_order_seq_cst);
    return ticket;
}

void sleepers_withdraw(struct sleepers *sleepers)
{
    atomic_fetch_sub(&sleepers->count, 1);
}

int sleepers_wait(struct sleepers *sleepers, uint32_t ticket, uint32_t bit, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    long result =
        syscall(SYS_futex, &sleepers->word, FUTEX_WAIT_BITSET, ticket, &deadline, NULL, bit);

    return result < 0 && errno == EINTR ? -EINTR : 0;
}

bool watcher_announce(struct sleepers *sleepers, uint32_t bit)
{
    uint32_t nobody = 0;
    bool chosen = atomic_compare_exchange_strong(&sleepers->watcher_bit, &nobody, bit);

    atomic_thread_fence(memory_order_seq_cst);
    return chosen;
}

void watcher_withdraw(struct sleepers *sleepers)
{
    atomic_store(&sleepers->watcher_bit, 0);
}
