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

static void set_busy(struct engine *engine, const struct indir *indir, bool is_busy)
{
    uint32_t bit = 1U << (indir - engine->classifier->indirs);

    engine->classifier->busy_indirs =
        is_busy ? engine->classifier->busy_indirs | bit : engine->classifier->busy_indirs & ~bit;
}

static uint16_t bucket_for(const struct indir *indir, const struct flow_key *key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* puts numbers in a row far apart */
    bool by_teid = indir->by == UDPDK_STEER_TEID && (key->has & KEY_GTPU);

    return (uint16_t)((by_teid ? key->teid : flow_key_hash(key)) * odd >> (64 - INDIR_BUCKET_BITS));
}

void indir_input(struct engine *engine, struct sock *any, struct rte_mbuf *mbuf,
                 const struct flow_key *key)
{
    struct indir *indir = &engine->classifier->indirs[any->indir - 1];
    struct indir_bucket *bucket = &indir->buckets[tag_of(mbuf)->bucket = bucket_for(indir, key)];
    struct indir_member *member = bucket->member;

    bucket->load++;
    indir->packets++;
    deliver_stamp(member->sock, &mbuf, 1);
    if (likely(!bucket->is_moving)) {
        sched_queue_to_socket(engine, member->sock, mbuf);
    } else if (pool_allows(pool_spare(engine->shared->pool), indir->held, POOL_FLOOR_ACTIVE)) {
        indir->held += mbuf->nb_segs;
        packet_list_insert(&member->held, member->held.tail, mbuf);
    } else {
        deliver_refuse(engine, member->sock, DROP_SOCKET_SHARE, mbuf);
    }
}

/* Puts those whose bucket is moving in front of what their new members hold, and returns the rest.
 */
static struct packet_list hold_first(struct indir *indir, struct packet_list packets)
{
    struct packet_list rest = {0};
    struct indir_member *member;

    LIST_FOREACH (member, &indir->members, link)
        member->last_put = NULL;
    for (struct rte_mbuf *mbuf; (mbuf = packet_list_pop(&packets)) != NULL;) {
        unsigned bucket = tag_of(mbuf)->bucket;

        if (bucket >= INDIR_BUCKETS || !indir->buckets[bucket].is_moving) {
            packet_list_insert(&rest, rest.tail, mbuf);
            continue;
        }
        member = indir->buckets[bucket].member;
        packet_list_insert(&member->held, member->last_put, mbuf);
        member->last_put = mbuf;
        indir->held += mbuf->nb_segs;
    }
    return rest;
}

static void begin_move(struct engine *engine, struct indir *indir)
{
    struct indir_member *member;

    LIST_FOREACH (member, &indir->members, link) {
        struct queue *queue = sock_rx(member->sock, engine->queue);

        if (!member->has_lost)
            continue;
        member->has_lost = false;
        member->fence = load_relaxed(&queue->in.datagrams);
        if (queue->sched_queue) {
            struct scheduler *scheduler =
                &engine->classifier->sched_queues[queue->sched_queue].scheduler;
            struct packet_list staying = hold_first(indir, scheduler_empty(scheduler));

            while (staying.head)
                scheduler_add(scheduler, packet_list_pop(&staying));
        }
        indir->is_moving = true;
        indir->moved_at = engine->now;
        set_busy(engine, indir, true);
    }
}

static bool has_passed(const struct engine *engine, const struct indir *indir,
                       const struct indir_member *member)
{
    const struct sock *sock = member->sock;
    const struct queue *queue = sock_rx(sock, engine->queue);
    bool is_at_rest = load_acquire(&queue->out.datagrams) >= member->fence &&
                      (!LIST_EMPTY(&sock->epitems) || load_relaxed(&sock->readyfds) > 0);

    return load_acquire(&queue->out.finished) >= member->fence ||
           !within_ms(engine->now, RTE_MAX(indir->moved_at, load_relaxed(&sock->read_at)),
                      is_at_rest ? EVENT_SILENCE_MS : SILENCE_MS);
}

static void release(struct engine *engine, struct indir *indir, struct indir_member *member)
{
    while (member->held.head && sched_queue_has_room(engine, member->sock)) {
        struct rte_mbuf *mbuf = packet_list_pop(&member->held);

        indir->held -= mbuf->nb_segs;
        sched_queue_to_socket(engine, member->sock, mbuf);
    }
}

NOINLINE void indir_serve(struct engine *engine, struct indir *indir)
{
    struct indir_member *first = LIST_FIRST(&indir->members);
    struct indir_member *member = indir->is_moving ? first : NULL;

    for (indir->is_moving = false; member; member = LIST_NEXT(member, link)) {
        if (member->fence && has_passed(engine, indir, member))
            member->fence = 0;
        indir->is_moving |= member->fence != 0;
    }
    if (indir->is_moving)
        return;
    for (member = first; member && indir->held > 0; member = LIST_NEXT(member, link))
        release(engine, indir, member);
    /* A member that does not read must not keep the others from settling. */
    for (member = first; member && indir->held > 0; member = LIST_NEXT(member, link)) {
        while (member->held.head &&
               !within_ms(engine->now,
                          RTE_MAX(indir->moved_at, load_relaxed(&member->sock->read_at)),
                          SILENCE_MS)) {
            indir->held -= member->held.head->nb_segs;
            deliver_refuse(engine, member->sock, DROP_SOCKET_FULL, packet_list_pop(&member->held));
        }
    }
    if (indir->held > 0)
        return;
    for (unsigned i = 0; i < INDIR_BUCKETS; i++)
        indir->buckets[i].is_moving = false;
    set_busy(engine, indir, false);
    if (indir->is_unsettled) {
        indir->is_unsettled = false;
        balance_buckets(indir, true);
        begin_move(engine, indir);
    }
}

void indir_watch_load(struct engine *engine, struct indir *indir)
{
    if (!indir->by || indir->is_moving || indir->held > 0 ||
        indir->packets < LEAST_PACKETS * indir->member_count)
        return;
    balance_buckets(indir, false);
    begin_move(engine, indir);
    indir->packets = 0;
    for (unsigned i = 0; i < INDIR_BUCKETS; i++)
        indir->buckets[i].load = 0;
}

void indir_begin(struct engine *engine, struct indir *indir)
{
    balance_deal(indir);
    begin_move(engine, indir);
}

static struct indir_member *member_for(const struct engine *engine, const struct sock *sock)
{
    return &engine->classifier->members[sock - engine->shared->socks];
}

void indir_add(struct engine *engine, struct indir *indir, struct sock *sock)
{
    struct indir_member *member = member_for(engine, sock);

    *member = (struct indir_member){.sock = sock};
    LIST_INSERT_HEAD(&indir->members, member, link);
    indir->member_count++;
    indir->is_unsettled = true;
    set_busy(engine, indir, true);
    engine->classifier->needs_poller = true;
}

static void append(struct packet_list *list, struct packet_list more)
{
    while (more.head)
        packet_list_insert(list, list->tail, packet_list_pop(&more));
}

static uint16_t first_bucket_of(const struct indir *indir, const struct indir_member *member)
{
    uint16_t own = 0;

    while (own < INDIR_BUCKETS - 1 && indir->buckets[own].member != member)
        own++;
    return own;
}

/* What has no bucket, or was queued before its group had any, goes with one of the member's. */
static void give_bucket(struct rte_mbuf *mbuf, uint16_t own)
{
    if (!(packet_of(mbuf)->flags & PACKET_CLASSIFIED))
        *tag_of(mbuf) = (struct tag){.bucket = own};
    else if (tag_of(mbuf)->bucket >= INDIR_BUCKETS)
        tag_of(mbuf)->bucket = own;
}

/*
 * A closing member's queue may hold more than the pool could. Nothing of its flows is older, so it
 * goes straight to the others until one is full. Returns the rest, as far as buffers can be spared.
 */
static struct packet_list hand_on(struct engine *engine, const struct indir *indir,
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

        struct sock *heir = indir->buckets[tag_of(mbuf)->bucket].member->sock;

        if (!rest.head && sched_queue_has_room(engine, heir))
            sched_queue_to_socket(engine, heir, mbuf);
        else
            packet_list_insert(&rest, rest.tail, mbuf);
    }
}

void indir_remove(struct engine *engine, struct indir *indir, struct sock *sock, bool takes_ring)
{
    struct indir_member *member = member_for(engine, sock);
    struct packet_list later = sched_queue_close(engine, sock);
    struct packet_list left = {0};
    uint16_t own = first_bucket_of(indir, member);

    for (struct rte_mbuf *mbuf = member->held.head; mbuf; mbuf = packet_of(mbuf)->next)
        indir->held -= mbuf->nb_segs;
    append(&later, member->held);
    for (struct rte_mbuf *mbuf = later.head; mbuf; mbuf = packet_of(mbuf)->next)
        give_bucket(mbuf, own);
    LIST_REMOVE(member, link);
    *member = (struct indir_member){0};
    indir->member_count--;
    if (indir->member_count > 0)
        balance_orphans(indir);
    if (indir->member_count > 0 && takes_ring)
        left = hand_on(engine, indir, sock_rx(sock, engine->queue), own);
    append(&left, later);
    if (indir->member_count > 0) {
        for (struct rte_mbuf *mbuf = left.head; mbuf; mbuf = packet_of(mbuf)->next)
            indir->buckets[tag_of(mbuf)->bucket].is_moving = true;
        left = hold_first(indir, left);
        indir->moved_at = engine->now;
    }
    set_busy(engine, indir, indir->member_count > 0);
    engine->classifier->needs_poller = true;
    while (left.head && !takes_ring)
        sched_queue_to_socket(engine, sock, packet_list_pop(&left));
    packet_list_drop(&left, &engine->drops, DROP_SOCKET_CLOSED);
}
