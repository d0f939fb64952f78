/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/wake.h"

#include "poller/base/compiler.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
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
    if (unlikely(atomic_load(&sleepers->count) | atomic_load(&sleepers->readyfds)))
        ring_sleepers(sleepers, bits);
}

void sleepers_wake_all(struct sleepers *sleepers)
{
    doorbell_ring(doorbells.watcher);
    for (unsigned i = 0, made = load_acquire(&sleepers->doorbells_made); i < made; i++)
        if (sleeper_doorbell(i) > 0)
            doorbell_ring(sleeper_doorbell(i));
}
