/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/notify.h"

/* Takes the place of the oldest, whose cause can be seen by now. */
static void ring_early(struct engine *engine, struct beacon *beacon)
{
    bell_ring(bells.numbered[engine->due_beacons[0]->bell]);
    memmove(engine->due_beacons, engine->due_beacons + 1,
            (MAX_DUE_BEACONS - 1) * sizeof(struct beacon *));
    engine->due_beacons[MAX_DUE_BEACONS - 1] = beacon;
}

/* The ring itself waits for the unlocking: it may wake a thread that takes the holder's core. */
static void promise_ring(struct engine *engine, struct beacon *beacon)
{
    if (!beacon->bell)
        return;
    for (unsigned i = 0; i < engine->due_count; i++)
        if (engine->due_beacons[i] == beacon)
            return;
    atomic_fetch_add(&beacon->rings, 1);
    if (engine->due_count < MAX_DUE_BEACONS)
        engine->due_beacons[engine->due_count++] = beacon;
    else
        ring_early(engine, beacon);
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

static void stir(const struct engine *engine, struct watch *watch)
{
    struct watch_set *set = watch->set;

    if (engine->shared->engine_count == 1)
        store_relaxed(&watch->is_stirred, true);
    else if (atomic_exchange(&watch->is_stirred, true))
        return;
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
            stir(engine, watch);
        if (load_relaxed(&watch->interest) & events)
            engine->wake_bits |= watch->set->wake_bit;
    }
}
