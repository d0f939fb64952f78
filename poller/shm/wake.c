/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/wake.h"

#include "poller/base/compiler.h"
#include "poller/base/unix_socket.h"
#include "poller/shm/client.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <rte_branch_prediction.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

struct doorbells doorbells = {.watcher = -1};

int doorbells_open(unsigned engine_count)
{
    int fd = doorbells.watcher = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    while (fd >= 0 && doorbells.poller_count < engine_count)
        fd = doorbells.pollers[doorbells.poller_count++] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd < 0 ? -errno : 0;
}

void doorbells_close(void)
{
    while (doorbells.poller_count > 0)
        close_fd(&doorbells.pollers[--doorbells.poller_count]);
    close_fd(&doorbells.watcher);
}

void doorbell_ring(int doorbell)
{
    syscall(SYS_write, doorbell, &(uint64_t){1}, sizeof(uint64_t));
}

void doorbell_touch(int doorbell)
{
    syscall(SYS_write, doorbell, &(uint64_t){0}, sizeof(uint64_t));
}

uint64_t doorbell_silence(int doorbell)
{
    uint64_t rings = 0;

    syscall(SYS_read, doorbell, &rings, sizeof(rings));
    return rings;
}

static int sleeper_doorbell(unsigned index)
{
    return doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index];
}

static NOINLINE void ring_sleepers(struct sleepers *sleepers, uint32_t bits)
{
    for (unsigned i = 0, made = load_acquire(&sleepers->doorbells_made); i < made; i++)
        if ((atomic_load(&sleepers->doorbell_bits[i]) & bits) && sleeper_doorbell(i) > 0 &&
            atomic_exchange(&sleepers->doorbell_bits[i], 0))
            doorbell_ring(sleeper_doorbell(i));
}

void sleepers_wake(struct sleepers *sleepers, uint32_t bits)
{
    if (unlikely(atomic_load(&sleepers->watcher_bits) & bits))
        doorbell_ring(doorbells.watcher);
    if (unlikely(atomic_load(&sleepers->bits) & bits)) {
        /* Whoever set one of these bits has its ticket, so the new word keeps it awake. */
        atomic_fetch_and(&sleepers->bits, ~bits);
        atomic_fetch_add(&sleepers->word, 1);
        syscall(SYS_futex, &sleepers->word, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, bits);
    }
    if (unlikely(atomic_load(&sleepers->doorbells_in_use) > 0))
        ring_sleepers(sleepers, bits);
}

void sleepers_wake_anyway(struct sleepers *sleepers)
{
    atomic_store(&sleepers->bits, WAKE_ALL);
    sleepers_wake(sleepers, WAKE_ALL);
    for (unsigned i = 0, made = load_acquire(&sleepers->doorbells_made); i < made; i++)
        if (sleeper_doorbell(i) > 0)
            doorbell_ring(sleeper_doorbell(i));
}

uint32_t sleepers_announce(struct sleepers *sleepers, uint32_t bits)
{
    uint32_t cookie = atomic_load(&sleepers->word);

    atomic_fetch_add(&sleepers->count, 1);
    atomic_fetch_or(&sleepers->bits, bits);
    atomic_thread_fence(memory_order_seq_cst);
    return cookie;
}

void sleepers_withdraw(struct sleepers *sleepers)
{
    atomic_fetch_sub(&sleepers->count, 1);
}

/* For a client, see client_admit(). */
static void count_doorbell_sleeper(struct sleepers *sleepers, int change)
{
    if (!is_client()) {
        atomic_fetch_add(&sleepers->count, (uint32_t)change);
        atomic_fetch_add(&sleepers->doorbells_in_use, (uint32_t)change);
    }
}

void doorbell_sleeper_announce(struct sleepers *sleepers, unsigned index, uint32_t bits)
{
    count_doorbell_sleeper(sleepers, 1);
    atomic_store(&sleepers->doorbell_bits[index], bits);
    atomic_thread_fence(memory_order_seq_cst);
}

void doorbell_sleeper_withdraw(struct sleepers *sleepers, unsigned index)
{
    atomic_store(&sleepers->doorbell_bits[index], 0);
    count_doorbell_sleeper(sleepers, -1);
}

bool watcher_announce(struct sleepers *sleepers, uint32_t bits)
{
    uint32_t nobody = 0;
    bool chosen = atomic_compare_exchange_strong(&sleepers->watcher_bits, &nobody, bits);

    atomic_thread_fence(memory_order_seq_cst);
    return chosen;
}

void watcher_withdraw(struct sleepers *sleepers)
{
    atomic_store(&sleepers->watcher_bits, 0);
}
