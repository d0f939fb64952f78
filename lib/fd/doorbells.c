/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/doorbells.h"

#include "lib/base/poller_request.h"
#include "lib/fd/descriptor.h"
#include "lib/fd/instance_ops.h"
#include "poller/base/unix_socket.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* A counted ring that is this late was left undone by a poller that has died. */
enum { RING_PATIENCE_MS = 1000 };

static pthread_mutex_t making_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_free[MAX_SLEEPER_DOORBELLS];
static unsigned doorbells_made;

static int share(unsigned doorbell, int fd)
{
    int result = fd < 0 ? fd : poller_add_doorbell(doorbell, fd);

    if (result < 0)
        descriptor_close_hidden(&fd);
    return result;
}

static void close_doorbell(unsigned doorbell)
{
    descriptor_close_hidden(&(int){atomic_exchange(&doorbells.numbered[doorbell], -1)});
}

int sleeper_doorbell_create(struct sleepers *sleepers)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int index = -EMFILE;

    pthread_mutex_lock(&making_lock);
    if (doorbells_made < MAX_SLEEPER_DOORBELLS &&
        share(DOORBELL_OF_FIRST_SLEEPER + doorbells_made, descriptor_hide(fd)) == 0) {
        index = (int)doorbells_made++;
        atomic_store(&sleepers->doorbells_made, doorbells_made);
    }
    pthread_mutex_unlock(&making_lock);
    close_fd(&fd);
    return index;
}

int sleeper_doorbell_take(struct sleepers *sleepers)
{
    for (unsigned i = 0, made = load_acquire(&sleepers->doorbells_made); i < made; i++)
        if (load_relaxed(&is_free[i]) && atomic_exchange(&is_free[i], false))
            return (int)i;
    return instance_ops->add_sleeper_doorbell(sleepers);
}

void sleeper_doorbell_return(unsigned index)
{
    store_release(&is_free[index], true);
}

static void close_range_of(unsigned first, unsigned end)
{
    for (unsigned doorbell = first; doorbell < end; doorbell++)
        if (doorbells.numbered[doorbell] > 0)
            close_doorbell(doorbell);
}

static void close_all_but_the_sockets(void)
{
    pthread_mutex_lock(&making_lock);
    close_range_of(DOORBELL_OF_FIRST_SLEEPER, DOORBELL_OF_FIRST_SOCKET);
    close_range_of(DOORBELL_OF_FIRST_SET, DOORBELL_END);
    for (unsigned i = 0; i < MAX_SLEEPER_DOORBELLS; i++)
        store_relaxed(&is_free[i], false);
    doorbells_made = 0;
    pthread_mutex_unlock(&making_lock);
}

void numbered_doorbells_close(void)
{
    close_all_but_the_sockets();
    close_range_of(DOORBELL_OF_FIRST_SOCKET, DOORBELL_OF_FIRST_SET);
}

void numbered_doorbells_after_fork(void)
{
    making_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    close_all_but_the_sockets();
}

static void set_doorbell(struct engine *engine, struct readyfd *readyfd, unsigned doorbell)
{
    bool locked = engine_lock(engine) == 0; /* a failed engine rings no more */

    readyfd->doorbell = doorbell;
    if (locked)
        engine_unlock(engine);
}

int readyfd_start(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd)
{
    int result = share(doorbell, fd);

    if (result == 0) {
        set_doorbell(engine, readyfd, doorbell);
        atomic_fetch_add(&engine->shared->sleepers.readyfds, 1);
    }
    return result;
}

static void drain_counted_rings(struct readyfd *readyfd, int fd)
{
    uint64_t rings = atomic_load(&readyfd->rings);

    if (readyfd->is_shared) {
        doorbell_drain(fd);
        readyfd->rings_drained = rings;
        return;
    }
    while ((int64_t)(rings - readyfd->rings_drained) > 0) {
        uint64_t drained = doorbell_drain(fd);

        readyfd->rings_drained += drained;
        if (drained == 0 && !wait_for_fd(fd, POLLIN, RING_PATIENCE_MS))
            readyfd->rings_drained = rings;
    }
}

void readyfd_stop(struct engine *engine, struct readyfd *readyfd)
{
    unsigned doorbell = readyfd->doorbell;

    if (!doorbell)
        return;
    set_doorbell(engine, readyfd, 0);
    drain_counted_rings(readyfd,
                        doorbells.numbered[doorbell]); /* so no thread is about to write to it */
    atomic_fetch_sub(&engine->shared->sleepers.readyfds, 1);
    descriptor_close_hidden(&(int){poller_remove_doorbell(doorbell)});
}

void readyfds_ring_all(void)
{
    table_lock();
    for (unsigned doorbell = DOORBELL_OF_FIRST_SOCKET; doorbell < DOORBELL_END; doorbell++)
        if (doorbells.numbered[doorbell] > 0)
            doorbell_ring(doorbells.numbered[doorbell]);
    table_unlock();
}

bool readyfd_settle(struct readyfd *readyfd, bool (*is_ready)(void *owner), void *owner)
{
    if (!readyfd->doorbell)
        return false;

    int fd = doorbells.numbered[readyfd->doorbell];

    if (!is_ready(owner)) {
        drain_counted_rings(readyfd, fd);
        if (!is_ready(owner))
            return false;
    }
    if (readyfd->is_shared ||
        (int64_t)(atomic_load(&readyfd->rings) - readyfd->rings_drained) <= 0) {
        atomic_fetch_add(&readyfd->rings, 1);
        doorbell_ring(fd);
    }
    return true;
}
