/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/doorbells.h"

#include "lib/base/poller_request.h"
#include "lib/client/request.h"
#include "lib/fd/descriptor.h"
#include "poller/base/unix_socket.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* A ring that is this late was the promise of a poller that has died. */
enum { RING_PATIENCE_MS = 1000 };

static pthread_mutex_t making_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_taken[MAX_SLEEPER_BELLS];
static unsigned bells_made;

static int share(unsigned bell, int fd)
{
    int result = fd < 0 ? fd : request_take_bell(bell, fd);

    if (result < 0)
        descriptor_close_hidden(&fd);
    else
        bells.numbered[bell] = fd;
    return result;
}

static void close_bell(unsigned bell)
{
    descriptor_close_hidden(&(int){atomic_exchange(&bells.numbered[bell], -1)});
}

static int make_sleeper_bell(struct sleepers *sleepers)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int index = -1;

    pthread_mutex_lock(&making_lock);
    if (bells_made < MAX_SLEEPER_BELLS &&
        share(BELL_OF_FIRST_SLEEPER + bells_made, descriptor_hide(fd)) == 0) {
        index = (int)bells_made++;
        atomic_store(&is_taken[index], true);
        atomic_store(&sleepers->bells_made, bells_made);
    }
    pthread_mutex_unlock(&making_lock);
    close_fd(&fd);
    return index;
}

static int borrow_sleeper_bell(void)
{
    int fd = -1;
    int index =
        ask(&(struct tenant_request){.verb = ASK_SLEEPER_BELL}, &(struct tenant_answer){0}, &fd);

    if (fd < 0 || (fd = descriptor_move_to_hiding(fd)) < 0)
        return -1;
    atomic_store(&is_taken[index], true);
    bells.numbered[BELL_OF_FIRST_SLEEPER + index] = fd;
    return index;
}

int sleeper_bell_take(struct sleepers *sleepers)
{
    for (unsigned i = 0, made = load_acquire(&sleepers->bells_made); i < made; i++)
        if (bells.numbered[BELL_OF_FIRST_SLEEPER + i] > 0 && !load_relaxed(&is_taken[i]) &&
            !atomic_exchange(&is_taken[i], true))
            return (int)i;
    return is_tenant() ? borrow_sleeper_bell() : make_sleeper_bell(sleepers);
}

void sleeper_bell_return(unsigned index)
{
    store_release(&is_taken[index], false);
}

void numbered_bells_close(void)
{
    pthread_mutex_lock(&making_lock);
    for (unsigned bell = BELL_OF_FIRST_SLEEPER; bell < BELL_END; bell++)
        if (bells.numbered[bell] > 0)
            close_bell(bell);
    bells_made = 0;
    pthread_mutex_unlock(&making_lock);
}

static void set_bell(struct engine *engine, struct beacon *beacon, unsigned bell)
{
    bool locked = engine_lock(engine); /* a failed engine rings no more */

    beacon->bell = bell;
    if (locked)
        engine_unlock(engine);
}

static int start_as_tenant(struct beacon *beacon, unsigned bell, int fd)
{
    struct tenant_request request = {ASK_START_BEACON, .first = (int)bell, .pointer = beacon};
    int result = fd < 0 ? fd : ask(&request, &(struct tenant_answer){0}, &(int){fd});

    if (result < 0)
        descriptor_close_hidden(&fd);
    else
        bells.numbered[bell] = fd;
    return result;
}

int beacon_start(struct engine *engine, struct beacon *beacon, unsigned bell, int fd)
{
    if (is_tenant())
        return start_as_tenant(beacon, bell, fd);

    int result = share(bell, fd);

    if (result == 0) {
        set_bell(engine, beacon, bell);
        atomic_fetch_add(&engine->shared->sleepers.beacons, 1);
    }
    return result;
}

static void hear_all(struct beacon *beacon, int fd)
{
    uint64_t rings = atomic_load(&beacon->rings);

    while ((int64_t)(rings - beacon->rings_heard) > 0) {
        uint64_t heard = bell_silence(fd);

        beacon->rings_heard += heard;
        if (heard == 0 && !wait_for_fd(fd, POLLIN, RING_PATIENCE_MS))
            beacon->rings_heard = rings;
    }
}

void beacon_stop(struct engine *engine, struct beacon *beacon)
{
    unsigned bell = beacon->bell;

    if (!bell)
        return;
    if (is_tenant()) {
        ask_only(&(struct tenant_request){ASK_STOP_BEACON, .pointer = beacon});
        beacon->bell = 0; /* even if the landlord has gone */
    } else {
        set_bell(engine, beacon, 0);
        hear_all(beacon, bells.numbered[bell]); /* so nobody is about to write to the descriptor */
        atomic_fetch_sub(&engine->shared->sleepers.beacons, 1);
        request_drop_bell(bell);
    }
    close_bell(bell);
}

void beacons_ring_all(void)
{
    table_lock();
    for (unsigned bell = BELL_OF_FIRST_SOCKET; bell < BELL_END; bell++)
        if (bells.numbered[bell] > 0)
            bell_ring(bells.numbered[bell]);
    table_unlock();
}

void beacon_settle(struct beacon *beacon, bool (*is_ready)(void *owner), void *owner)
{
    if (!beacon->bell)
        return;

    int fd = bells.numbered[beacon->bell];

    if (!is_ready(owner)) {
        hear_all(beacon, fd);
        if (!is_ready(owner))
            return;
    }
    if ((int64_t)(atomic_load(&beacon->rings) - beacon->rings_heard) <= 0) {
        atomic_fetch_add(&beacon->rings, 1);
        bell_ring(fd);
    }
}
