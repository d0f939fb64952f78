/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/notify.h"

/* Makes room in the list. The event of its oldest entry is visible by now. */
static void ring_oldest_now(struct engine *engine, struct readyfd *readyfd)
{
    doorbell_ring_numbered(engine->due_readyfds[0]->doorbell);
    memmove(engine->due_readyfds, engine->due_readyfds + 1,
            (MAX_DUE_READYFDS - 1) * sizeof(struct readyfd *));
    engine->due_readyfds[MAX_DUE_READYFDS - 1] = readyfd;
}

/* The doorbell rings on unlocking, since it may wake a thread that takes the holder's core. */
static void defer_doorbell(struct engine *engine, struct readyfd *readyfd)
{
    if (!readyfd->doorbell)
        return;
    for (unsigned i = 0; i < engine->due_count; i++)
        if (engine->due_readyfds[i] == readyfd)
            return;
    atomic_fetch_add(&readyfd->rings, 1);
    if (engine->due_count < MAX_DUE_READYFDS) {
        engine->due_readyfds[engine->due_count] = readyfd;
        crash_barrier();
        engine->due_count++;
    } else {
        ring_oldest_now(engine, readyfd);
    }
}

NOINLINE void notify_readyfds(struct engine *engine, struct sock *sock, uint32_t events)
{
    struct epitem *epitem;

    if (events != EVENTS_WRITABLE)
        defer_doorbell(engine, &sock->readyfd);
    else if (doorbells.numbered[sock->readyfd.doorbell] > 0 &&
             atomic_exchange(&sock->owes_room, false))
        doorbell_touch(doorbells.numbered[sock->readyfd.doorbell]);
    LIST_FOREACH (epitem, &sock->epitems, in_sock)
        if (atomic_load(&epitem->interest) & events)
            defer_doorbell(engine, &epitem->set->readyfd);
}

static void push_ready(struct ready_list *set, struct epitem *epitem)
{
    epitem->next_ready = load_relaxed(&set->ready);
    while (!atomic_compare_exchange_weak(&set->ready, &epitem->next_ready, epitem))
        continue;
}

static void mark_ready(struct engine *engine, struct epitem *epitem)
{
    bool is_alone = engine->shared->engine_count == 1;

    engine->marking = epitem;
    crash_barrier();
    if (is_alone)
        store_relaxed(&epitem->is_ready, true);
    if (is_alone || !atomic_exchange(&epitem->is_ready, true))
        push_ready(epitem->set, epitem);
    engine->marking = NULL;
}

/* Only the set's owner can tell: it may have taken the list, and not yet come to the item. */
void notify_repair(struct engine *engine)
{
    struct epitem *epitem = engine->marking;

    engine->marking = NULL;
    if (epitem &&
        atomic_compare_exchange_strong(&epitem->is_ready, &(uint8_t){true}, EPITEM_IN_DOUBT) &&
        !atomic_exchange(&epitem->set->alarm.is_ready, true))
        push_ready(epitem->set, &epitem->set->alarm);
}

static bool needs_marking(const struct epitem *epitem, uint32_t events)
{
    return (load_relaxed(&epitem->interest) & events) && !load_acquire(&epitem->is_ready);
}

void notify_epitems(struct engine *engine, struct sock *sock, uint32_t events)
{
    struct epitem *epitem;

    LIST_FOREACH (epitem, &sock->epitems, in_sock) {
        /* The set changes `interest` or clears `is_ready`, fences, and then checks the socket.
         * A needless mark does no harm, so we need a fence only to skip one. */
        if (!needs_marking(epitem, events))
            atomic_thread_fence(memory_order_seq_cst);
        if (needs_marking(epitem, events))
            mark_ready(engine, epitem);
        if (load_relaxed(&epitem->interest) & events)
            engine->wake_bits |= epitem->set->wake_bit;
    }
}
