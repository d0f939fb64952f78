/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/inbox.h"

#include "poller/shm/pool.h"

enum { INBOX_SIZE = 512 };

/* An empty ring can take a whole inbox; see queue_ring_create(). */
static bool admits(union inbox_state state, const struct queue *tx, int64_t room)
{
    return state.count < INBOX_SIZE &&
           state.count <= load_relaxed(&tx->limit) / QUEUE_BUFFER_CHARGE + 1 &&
           (int64_t)state.bytes + (int64_t)state.count * QUEUE_BUFFER_CHARGE < room;
}

bool inbox_has_room(const struct inbox *inbox, const struct queue *tx)
{
    return admits(inbox_read(inbox), tx, queue_room(tx));
}

unsigned inbox_push(struct inbox *inbox, const struct queue *tx, struct rte_mbuf *const *mbufs,
                    unsigned count, int64_t room, uint32_t length_of(struct rte_mbuf *))
{
    union inbox_state seen = inbox_read(inbox);
    union inbox_state state;
    unsigned taken;

    do {
        state = seen;
        for (taken = 0; taken < count && admits(state, tx, room); taken++) {
            struct rte_mbuf *mbuf = mbufs[taken];

            packet_of(mbuf)->next = state.count ? pool_buffer(mbuf->pool, state.top) : NULL;
            state.top = pool_index(mbuf);
            state.count++;
            state.bytes += length_of(mbuf);
        }
    } while (taken > 0 && !atomic_compare_exchange_weak(&inbox->word, &seen.word, state.word));
    return taken;
}

/* They lose their tags first, so that the sweep finds them if this process dies with them. */
void inbox_empty(struct inbox *inbox, struct queue *tx, const struct rte_mempool *pool,
                 uint32_t length_of(struct rte_mbuf *), struct queue_intent *intent)
{
    struct rte_mbuf *mbufs[INBOX_SIZE];
    union inbox_state seen = inbox_read(inbox);
    unsigned count;

    do {
        struct rte_mbuf *mbuf = pool_buffer(pool, seen.top);

        count = RTE_MIN((unsigned)seen.count, (unsigned)INBOX_SIZE);
        if (count > rte_ring_free_count(tx->ring))
            return;
        for (unsigned i = count; i-- > 0; mbuf = packet_of(mbuf)->next)
            packet_set_holder(mbufs[i] = mbuf, HOLDER_NONE);
    } while (!atomic_compare_exchange_weak(&inbox->word, &seen.word, 0));
    queue_push(tx, mbufs, count, INT64_MAX, INT64_MAX, length_of, intent);
}
