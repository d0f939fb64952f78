/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/wake.h"

#include "poller/base/compiler.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <rte_branch_prediction.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

struct doorbells doorbells;

int doorbells_open(unsigned engine_count)
{
    int fd = 0;

    while (fd >= 0 && doorbells.poller_count < engine_count)
        fd = doorbells.pollers[doorbells.poller_count++] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return fd < 0 ? -errno : 0;
}

void doorbells_close(void)
{
    while (doorbells.poller_count > 0)
        close_fd(&doorbells.pollers[--doorbells.poller_count]);
}

void doorbell_ring(int doorbell)
{
    syscall(SYS_write, doorbell, &(uint64_t){1}, sizeof(uint64_t));
}

void doorbell_ring_numbered(unsigned number)
{
    int fd = doorbells.numbered[number];

    if (fd > 0)
        doorbell_ring(fd);
}

void doorbell_touch(int doorbell)
{
    syscall(SYS_write, doorbell, &(uint64_t){0}, sizeof(uint64_t));
}

uint64_t doorbell_drain(int doorbell)
{
    uint64_t rings = 0;

    syscall(SYS_read, doorbell, &rings, sizeof(rings));
    return rings;
}

static int sleeper_doorbell(unsigned index)
{
    return doorbells.numbered[DOORBELL_OF_FIRST_SLEEPER + index];
}

bool sleeper_announce(struct sleepers *sleepers, unsigned index, uint32_t bits, bool would_watch)
{
    atomic_store(&sleepers->doorbell_bits[index], bits);
    if (would_watch && atomic_compare_exchange_strong(&sleepers->watcher, &(uint32_t){0},
                                                      DOORBELL_OF_FIRST_SLEEPER + index))
        return true;
    atomic_fetch_or(&sleepers->asleep[index / 64], UINT64_C(1) << index % 64);
    return false;
}

void sleeper_withdraw(struct sleepers *sleepers, unsigned index)
{
    atomic_store(&sleepers->doorbell_bits[index], 0);
    if (!atomic_compare_exchange_strong(&sleepers->watcher,
                                        &(uint32_t){DOORBELL_OF_FIRST_SLEEPER + index}, 0))
        atomic_fetch_and(&sleepers->asleep[index / 64], ~(UINT64_C(1) << index % 64));
}

static void wake_one(struct sleepers *sleepers, unsigned index, uint32_t bits)
{
    if ((atomic_load(&sleepers->doorbell_bits[index]) & bits) && sleeper_doorbell(index) > 0 &&
        atomic_exchange(&sleepers->doorbell_bits[index], 0))
        doorbell_ring(sleeper_doorbell(index));
}

NOINLINE void sleepers_wake(struct sleepers *sleepers, uint32_t bits)
{
    uint32_t watcher = atomic_load(&sleepers->watcher);

    if (watcher)
        wake_one(sleepers, watcher - DOORBELL_OF_FIRST_SLEEPER, bits);
    for (unsigned first = 0; first < load_acquire(&sleepers->doorbells_made); first += 64)
        for (uint64_t left = atomic_load(&sleepers->asleep[first / 64]); left; left &= left - 1)
            wake_one(sleepers, first + (unsigned)__builtin_ctzll(left), bits);
}

void sleepers_wake_all(struct sleepers *sleepers)
{
    for (unsigned i = 0, made = load_acquire(&sleepers->doorbells_made); i < made; i++)
        if (sleeper_doorbell(i) > 0)
            doorbell_ring(sleeper_doorbell(i));
}
