/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/notify.h"

/* The ring itself waits for the unlocking: it may wake a thread that takes the holder's core. */
static void promise_ring(struct engine *engine, struct beacon *beacon)
{
    if (!beacon->bell || beacon->is_due)
        return;
    atomic_fetch_add(&beacon->rings, 1);
    beacon->is_due = true;
    beacon->next_due = engine->due_beacons;
    engine->due_beacons = beacon;
}

SLOW_PATH void notify_beacons(struct engine *engine, struct channel *channel, uint32_t events)
{
    struct watch *watch;

    if (events != EVENTS_WRITABLE)
        promise_ring(engine, &channel->beacon);
    else if (channel->beacon.bell && atomic_exchange(&channel->owes_room, false))
        bell_touch(bells.numbered[channel->beacon.bell]);
    LIST_FOREACH (watch, &channel->watches, in_channel)
        if (atomic_load(&watch->interest) & events)
            promise_ring(engine, &watch->set->beacon);
}

static void stir(struct watch *watch)
{
    struct watch_set *set = watch->set;

    store_relaxed(&watch->is_stirred, true);
    watch->next_stirred = load_relaxed(&set->stirred);
    while (!atomic_compare_exchange_weak(&set->stirred, &watch->next_stirred, watch))
        continue;
}

static bool wants_a_stir(const struct watch *watch, uint32_t events)
{
    return (load_relaxed(&watch->interest) & events) && !load_acquire(&watch->is_stirred);
}

void notify_watches(struct engine *engine, struct channel *channel, uint32_t events)
{
    struct watch *watch;

    LIST_FOREACH (watch, &channel->watches, in_channel) {
        /* The set changes `interest` or clears `is_stirred`, fences, and then looks at the socket.
         * A needless stir does no harm, so only leaving one out needs our own fence. */
        if (!wants_a_stir(watch, events))
            atomic_thread_fence(memory_order_seq_cst);
        if (wants_a_stir(watch, events))
            stir(watch);
        if (load_relaxed(&watch->interest) & events)
            engine->wake_bits |= watch->set->wake_bit;
    }
}
