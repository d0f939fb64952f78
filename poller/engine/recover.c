/* SPDX-License-Identifier: BSD-3-Clause */
/* What the owner does when another process of its instance has ended. */
#include "poller/engine/instance.h"

#include "poller/shm/notify.h"

/* The dead may have queued or sent a datagram, and told nobody. */
static void notify_again(struct engine *engine, struct sock *sock)
{
    notify_before(engine, sock, EVENTS_READABLE);
    notify_after(engine, sock, EVENTS_READABLE);
    notify_sent(engine, sock);
}

void engine_recover(struct shared *shared, bool has_run_engines)
{
    struct engine *first = shared->engines[0];

    if (engine_lock(first) < 0)
        return;

    bool was_repaired = atomic_exchange(&shared->was_repaired, false);

    has_run_engines |= was_repaired;
    shared->sweep_counts_drops |= was_repaired;
    if (was_repaired || atomic_load(&shared->sweep_is_due))
        engine_sweep(shared);
    for (unsigned i = 0; has_run_engines && i < MAX_SOCKETS; i++) {
        struct sock *sock = &shared->socks[i];

        notify_again(first, sock);
        if (sock_tx_length(sock) > 0)
            engine_mark_pending(engine_of_sock(shared, sock), sock);
    }
    engine_unlock(first);
    if (has_run_engines)
        sleepers_wake_all(&shared->sleepers);
}

void holder_has_gone(struct shared *shared, unsigned holder)
{
    bool has_run_engines = holder == HOLDER_POLLER || holder == shared->stepper;

    thread_caches_release_all(&shared->thread_caches, holder);
    if (!atomic_load(&shared->is_pool_kept) && pool_forget_holder(shared->pool, holder))
        atomic_store(&shared->sweep_is_due, true);
    engine_recover(shared, has_run_engines);
}
