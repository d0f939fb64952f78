/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/qos/balance.h"
#include "poller/qos/classifier.h"
#include "poller/shm/pool.h"

#include <udpdk/udpdk.h>

enum {
    /* Flows leave a member that has not read for this long, and no longer wait for it. */
    SILENCE_MS = 200,
    /* The same for one that has taken all and waits for events, which may never ask again. */
    EVENT_SILENCE_MS = 2,
    /* For each member, before loads are compared. Fewer would differ by chance. */
    LEAST_PACKETS = 512,
};

static void set_busy(struct engine *engine, const struct spread *spread, bool is_busy)
{
    uint32_t bit = 1U << (spread - engine->sorter->spreads);

    engine->sorter->busy_spreads =
        is_busy ? engine->sorter->busy_spreads | bit : engine->sorter->busy_spreads & ~bit;
}

static uint16_t bucket_for(const struct spread *spread, const struct flow_key *key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* puts numbers in a row far apart */
    bool by_teid = spread->by == UDPDK_STEER_TEID && (key->has & KEY_GTPU);

    return (uint16_t)((by_teid ? key->teid : flow_key_hash(key)) * odd >>
                      (64 - SPREAD_BUCKET_BITS));
}

void spread_input(struct engine *engine, struct channel *any, struct rte_mbuf *mbuf,
                  const struct flow_key *key)
{
    struct spread *spread = &engine->sorter->spreads[any->spread - 1];
    struct spread_bucket *bucket = &spread->buckets[tag_of(mbuf)->bucket = bucket_for(spread, key)];
    struct spread_member *member = bucket->member;

    bucket->load++;
    spread->packets++;
    deliver_readdress(member->channel, mbuf);
    if (likely(!bucket->is_moving)) {
        outlet_to_socket(engine, member->channel, mbuf);
    } else if (pool_allows(pool_spare(engine->shared->pool), spread->held, POOL_FLOOR_ACTIVE)) {
        spread->held += mbuf->nb_segs;
        packet_list_insert(&member->held, member->held.tail, mbuf);
    } else {
        deliver_refuse(engine, member->channel, DROP_SOCKET_SHARE, mbuf);
    }
}

/* Puts those whose bucket is moving in front of what their new members hold, and returns the rest.
 */
static struct packet_list hold_first(struct spread *spread, struct packet_list packets)
{
    struct packet_list rest = {0};
    struct spread_member *member;

    LIST_FOREACH (member, &spread->members, link)
        member->last_put = NULL;
    for (struct rte_mbuf *mbuf; (mbuf = packet_list_pop(&packets)) != NULL;) {
        unsigned bucket = tag_of(mbuf)->bucket;

        if (bucket >= SPREAD_BUCKETS || !spread->buckets[bucket].is_moving) {
            packet_list_insert(&rest, rest.tail, mbuf);
            continue;
        }
        member = spread->buckets[bucket].member;
        packet_list_insert(&member->held, member->last_put, mbuf);
        member->last_put = mbuf;
        spread->held += mbuf->nb_segs;
    }
    return rest;
}

static void begin_move(struct engine *engine, struct spread *spread)
{
    struct spread_member *member;

    LIST_FOREACH (member, &spread->members, link) {
        struct queue *queue = channel_rx(member->channel, engine->queue);

        if (!member->has_lost)
            continue;
        member->has_lost = false;
        member->fence = load_relaxed(&queue->in.datagrams);
        if (queue->outlet) {
            struct scheduler *scheduler = &engine->sorter->outlets[queue->outlet].scheduler;
            struct packet_list staying = hold_first(spread, scheduler_empty(scheduler));

            while (staying.head)
                scheduler_add(scheduler, packet_list_pop(&staying));
        }
        spread->is_moving = true;
        spread->moved_at = engine->now;
        set_busy(engine, spread, true);
    }
}

static bool has_passed(const struct engine *engine, const struct spread *spread,
                       const struct spread_member *member)
{
    const struct channel *channel = member->channel;
    const struct queue *queue = channel_rx(channel, engine->queue);
    bool is_at_rest = load_acquire(&queue->out.datagrams) >= member->fence &&
                      (!LIST_EMPTY(&channel->watches) || load_relaxed(&channel->beacons) > 0);

    return load_acquire(&queue->out.finished) >= member->fence ||
           !within_ms(engine->now, RTE_MAX(spread->moved_at, load_relaxed(&channel->read_at)),
                      is_at_rest ? EVENT_SILENCE_MS : SILENCE_MS);
}

static void release(struct engine *engine, struct spread *spread, struct spread_member *member)
{
    while (member->held.head && outlet_has_room(engine, member->channel)) {
        struct rte_mbuf *mbuf = packet_list_pop(&member->held);

        spread->held -= mbuf->nb_segs;
        outlet_to_socket(engine, member->channel, mbuf);
    }
}

SLOW_PATH void spread_serve(struct engine *engine, struct spread *spread)
{
    struct spread_member *first = LIST_FIRST(&spread->members);
    struct spread_member *member = spread->is_moving ? first : NULL;

    for (spread->is_moving = false; member; member = LIST_NEXT(member, link)) {
        if (member->fence && has_passed(engine, spread, member))
            member->fence = 0;
        spread->is_moving |= member->fence != 0;
    }
    if (spread->is_moving)
        return;
    for (member = first; member && spread->held > 0; member = LIST_NEXT(member, link))
        release(engine, spread, member);
    /* A member that does not read must not keep the others from settling. */
    for (member = first; member && spread->held > 0; member = LIST_NEXT(member, link)) {
        while (member->held.head &&
               !within_ms(engine->now,
                          RTE_MAX(spread->moved_at, load_relaxed(&member->channel->read_at)),
                          SILENCE_MS)) {
            spread->held -= member->held.head->nb_segs;
            deliver_refuse(engine, member->channel, DROP_SOCKET_FULL,
                           packet_list_pop(&member->held));
        }
    }
    if (spread->held > 0)
        return;
    for (unsigned i = 0; i < SPREAD_BUCKETS; i++)
        spread->buckets[i].is_moving = false;
    set_busy(engine, spread, false);
    if (spread->is_unsettled) {
        spread->is_unsettled = false;
        balance_buckets(spread, true);
        begin_move(engine, spread);
    }
}

void spread_watch_load(struct engine *engine, struct spread *spread)
{
    if (!spread->by || spread->is_moving || spread->held > 0 ||
        spread->packets < LEAST_PACKETS * spread->member_count)
        return;
    balance_buckets(spread, false);
    begin_move(engine, spread);
    spread->packets = 0;
    for (unsigned i = 0; i < SPREAD_BUCKETS; i++)
        spread->buckets[i].load = 0;
}

void spread_begin(struct engine *engine, struct spread *spread)
{
    balance_deal(spread);
    begin_move(engine, spread);
}

static struct spread_member *member_for(const struct engine *engine, const struct channel *channel)
{
    return &engine->sorter->members[channel - engine->shared->channels];
}

void spread_add(struct engine *engine, struct spread *spread, struct channel *channel)
{
    struct spread_member *member = member_for(engine, channel);

    *member = (struct spread_member){.channel = channel};
    LIST_INSERT_HEAD(&spread->members, member, link);
    spread->member_count++;
    spread->is_unsettled = true;
    set_busy(engine, spread, true);
    engine->sorter->needs_poller = true;
}

static void append(struct packet_list *list, struct packet_list more)
{
    while (more.head)
        packet_list_insert(list, list->tail, packet_list_pop(&more));
}

static uint16_t first_bucket_of(const struct spread *spread, const struct spread_member *member)
{
    uint16_t own = 0;

    while (own < SPREAD_BUCKETS - 1 && spread->buckets[own].member != member)
        own++;
    return own;
}

/* What has no bucket, or was queued before its group had any, goes with one of the member's. */
static void give_bucket(struct rte_mbuf *mbuf, uint16_t own)
{
    if (!(packet_of(mbuf)->flags & PACKET_SORTED))
        *tag_of(mbuf) = (struct tag){.bucket = own};
    else if (tag_of(mbuf)->bucket >= SPREAD_BUCKETS)
        tag_of(mbuf)->bucket = own;
}

/*
 * A closing member's queue may hold more than the pool could. Nothing of its flows is older, so it
 * goes straight to the others until one is full. Returns the rest, as far as buffers can be spared.
 */
static struct packet_list hand_on(struct engine *engine, const struct spread *spread,
                                  struct queue *queue, uint16_t own)
{
    struct rte_mempool *pool = engine->shared->pool;
    struct packet_list rest = {0};

    for (;;) {
        struct rte_mbuf *mbuf = queue_pop(queue);

        engine->pool_spare = pool_spare(pool);
        if (!mbuf && (!rest.head || pool_allows(engine->pool_spare, 0, POOL_FLOOR_BACKLOG)))
            mbuf = spill_salvage(queue, pool);
        if (!mbuf)
            return rest;
        give_bucket(mbuf, own);

        struct channel *heir = spread->buckets[tag_of(mbuf)->bucket].member->channel;

        if (!rest.head && outlet_has_room(engine, heir))
            outlet_to_socket(engine, heir, mbuf);
        else
            packet_list_insert(&rest, rest.tail, mbuf);
    }
}

void spread_remove(struct engine *engine, struct spread *spread, struct channel *channel,
                   bool takes_ring)
{
    struct spread_member *member = member_for(engine, channel);
    struct packet_list later = outlet_close(engine, channel);
    struct packet_list left = {0};
    uint16_t own = first_bucket_of(spread, member);

    for (struct rte_mbuf *mbuf = member->held.head; mbuf; mbuf = packet_of(mbuf)->next)
        spread->held -= mbuf->nb_segs;
    append(&later, member->held);
    for (struct rte_mbuf *mbuf = later.head; mbuf; mbuf = packet_of(mbuf)->next)
        give_bucket(mbuf, own);
    LIST_REMOVE(member, link);
    *member = (struct spread_member){0};
    spread->member_count--;
    if (spread->member_count > 0)
        balance_orphans(spread);
    if (spread->member_count > 0 && takes_ring)
        left = hand_on(engine, spread, channel_rx(channel, engine->queue), own);
    append(&left, later);
    if (spread->member_count > 0) {
        for (struct rte_mbuf *mbuf = left.head; mbuf; mbuf = packet_of(mbuf)->next)
            spread->buckets[tag_of(mbuf)->bucket].is_moving = true;
        left = hold_first(spread, left);
        spread->moved_at = engine->now;
    }
    set_busy(engine, spread, spread->member_count > 0);
    engine->sorter->needs_poller = true;
    while (left.head && !takes_ring)
        outlet_to_socket(engine, channel, packet_list_pop(&left));
    packet_list_drop(&left, &engine->drops, DROP_SOCKET_CLOSED);
}
