/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/qos/balance.h"
#include "poller/qos/classifier.h"
#include "poller/shm/pool.h"

#include <udpdk/udpdk.h>

enum {
    /* A move does not wait for a member that has not read for this long. */
    READ_TIMEOUT_MS = 200,
    /*
     * The same for a member that has read everything and waits in epoll: it may never call again.
     */
    EPOLL_TIMEOUT_MS = 2,
    /* Packets for each member before loads are compared. Smaller samples differ by chance. */
    MIN_SAMPLE = 512,
};

static void set_busy(struct engine *engine, const struct indir *indir, bool is_busy)
{
    uint32_t bit = 1U << (indir - engine->classifier->indirs);

    engine->classifier->busy_indirs =
        is_busy ? engine->classifier->busy_indirs | bit : engine->classifier->busy_indirs & ~bit;
}

static uint16_t bucket_for(const struct indir *indir, const struct flow_key *key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* scatters consecutive TEIDs */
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

/*
 * Puts the packets of moving buckets at the front of their new members' held lists. Returns the
 * other packets.
 */
static struct packet_list hold_moving(struct indir *indir, struct packet_list packets)
{
    struct packet_list rest = {0};
    struct indir_member *member;

    LIST_FOREACH (member, &indir->members, link)
        member->insert_after = NULL;
    for (struct rte_mbuf *mbuf; (mbuf = packet_list_pop(&packets)) != NULL;) {
        unsigned bucket = tag_of(mbuf)->bucket;

        if (bucket >= INDIR_BUCKETS || !indir->buckets[bucket].is_moving) {
            packet_list_insert(&rest, rest.tail, mbuf);
            continue;
        }
        member = indir->buckets[bucket].member;
        packet_list_insert(&member->held, member->insert_after, mbuf);
        member->insert_after = mbuf;
        indir->held += mbuf->nb_segs;
    }
    return rest;
}

static void begin_move(struct engine *engine, struct indir *indir)
{
    struct indir_member *member;

    LIST_FOREACH (member, &indir->members, link) {
        struct queue *queue = sock_rx(member->sock, engine->queue);

        if (!member->needs_fence)
            continue;
        member->needs_fence = false;
        member->fence = load_relaxed(&queue->in.datagrams);
        if (queue->sched_queue) {
            struct scheduler *scheduler =
                &engine->classifier->sched_queues[queue->sched_queue].scheduler;
            struct packet_list staying = hold_moving(indir, scheduler_empty(scheduler));

            while (staying.head)
                scheduler_add(scheduler, packet_list_pop(&staying));
        }
        indir->is_moving = true;
        indir->moved_at = engine->now;
        set_busy(engine, indir, true);
    }
}

/* Whether the member has read, or the move has begun, within that time. */
static bool is_reading(const struct engine *engine, const struct indir *indir,
                       const struct sock *sock, unsigned ms)
{
    return within_ms(engine->now, RTE_MAX(indir->moved_at, load_relaxed(&sock->read_at)), ms);
}

static bool is_past_fence(const struct engine *engine, const struct indir *indir,
                          const struct indir_member *member)
{
    const struct sock *sock = member->sock;
    const struct queue *queue = sock_rx(sock, engine->queue);
    bool is_idle_in_epoll = load_acquire(&queue->out.datagrams) >= member->fence &&
                            (!LIST_EMPTY(&sock->epitems) || load_relaxed(&sock->readyfds) > 0);

    return load_acquire(&queue->out.finished) >= member->fence ||
           !is_reading(engine, indir, sock, is_idle_in_epoll ? EPOLL_TIMEOUT_MS : READ_TIMEOUT_MS);
}

/* Queues a member's held packets. If it does not read they are dropped, or the move would not end.
 */
static void release_held(struct engine *engine, struct indir *indir, struct indir_member *member)
{
    while (member->held.head) {
        bool has_room = sched_queue_has_room(engine, member->sock);

        if (!has_room && is_reading(engine, indir, member->sock, READ_TIMEOUT_MS))
            return;

        struct rte_mbuf *mbuf = packet_list_pop(&member->held);

        indir->held -= mbuf->nb_segs;
        if (has_room)
            sched_queue_to_socket(engine, member->sock, mbuf);
        else
            deliver_refuse(engine, member->sock, DROP_SOCKET_FULL, mbuf);
    }
}

NOINLINE void indir_serve(struct engine *engine, struct indir *indir)
{
    struct indir_member *first = LIST_FIRST(&indir->members);
    struct indir_member *member = indir->is_moving ? first : NULL;

    for (indir->is_moving = false; member; member = LIST_NEXT(member, link)) {
        if (member->fence && is_past_fence(engine, indir, member))
            member->fence = 0;
        indir->is_moving |= member->fence != 0;
    }
    if (indir->is_moving)
        return;
    for (member = first; member && indir->held > 0; member = LIST_NEXT(member, link))
        release_held(engine, indir, member);
    if (indir->held > 0)
        return;
    for (unsigned i = 0; i < INDIR_BUCKETS; i++)
        indir->buckets[i].is_moving = false;
    set_busy(engine, indir, false);
    if (indir->needs_rebalance) {
        indir->needs_rebalance = false;
        balance_buckets(indir, true);
        begin_move(engine, indir);
    }
}

void indir_check_load(struct engine *engine, struct indir *indir)
{
    if (!indir->by || indir->is_moving || indir->held > 0 ||
        indir->packets < MIN_SAMPLE * indir->member_count)
        return;
    balance_buckets(indir, false);
    begin_move(engine, indir);
    indir->packets = 0;
    for (unsigned i = 0; i < INDIR_BUCKETS; i++)
        indir->buckets[i].load = 0;
}

void indir_repair(struct engine *engine, struct indir *indir)
{
    struct indir_member *member;
    bool was_moving = false;

    for (unsigned i = 0; indir->by && i < INDIR_BUCKETS; i++)
        was_moving |= indir->buckets[i].is_moving;
    indir->held = 0;
    LIST_FOREACH (member, &indir->members, link) {
        packet_list_repair(&member->held);
        for (struct rte_mbuf *mbuf = member->held.head; mbuf; mbuf = packet_of(mbuf)->next)
            indir->held += mbuf->nb_segs;
        member->needs_fence = was_moving;
        set_busy(engine, indir, true);
    }
    begin_move(engine, indir);
}

void indir_begin(struct engine *engine, struct indir *indir)
{
    balance_assign_all(indir);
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
    indir->needs_rebalance = true;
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
    uint16_t default_bucket = 0;

    while (default_bucket < INDIR_BUCKETS - 1 && indir->buckets[default_bucket].member != member)
        default_bucket++;
    return default_bucket;
}

/* Gives a default bucket to a packet that has none, or was queued before its group steered. */
static void ensure_bucket(struct rte_mbuf *mbuf, uint16_t default_bucket)
{
    if (!(packet_of(mbuf)->flags & PACKET_CLASSIFIED))
        *tag_of(mbuf) = (struct tag){.bucket = default_bucket};
    else if (tag_of(mbuf)->bucket >= INDIR_BUCKETS)
        tag_of(mbuf)->bucket = default_bucket;
}

/*
 * Moves a closing member's RX ring and spilled datagrams, which may be more than the pool could
 * hold. They are their flows' oldest, so they go straight to the new members until one is full.
 * Returns the rest, as far as the pool can spare buffers.
 */
static struct packet_list redistribute_ring(struct engine *engine, const struct indir *indir,
                                            struct queue *queue, uint16_t default_bucket)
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
        packet_set_holder(mbuf, HOLDER_NONE);
        ensure_bucket(mbuf, default_bucket);

        struct sock *target = indir->buckets[tag_of(mbuf)->bucket].member->sock;

        if (!rest.head && sched_queue_has_room(engine, target))
            sched_queue_to_socket(engine, target, mbuf);
        else
            packet_list_insert(&rest, rest.tail, mbuf);
    }
}

void indir_remove(struct engine *engine, struct indir *indir, struct sock *sock, bool is_closing)
{
    struct indir_member *member = member_for(engine, sock);
    struct packet_list later = sched_queue_close(engine, sock);
    struct packet_list left = {0};
    uint16_t default_bucket = first_bucket_of(indir, member);

    for (struct rte_mbuf *mbuf = member->held.head; mbuf; mbuf = packet_of(mbuf)->next)
        indir->held -= mbuf->nb_segs;
    append(&later, member->held);
    for (struct rte_mbuf *mbuf = later.head; mbuf; mbuf = packet_of(mbuf)->next)
        ensure_bucket(mbuf, default_bucket);
    LIST_REMOVE(member, link);
    *member = (struct indir_member){0};
    indir->member_count--;
    if (indir->member_count > 0)
        balance_orphans(indir);
    if (indir->member_count > 0 && is_closing)
        left = redistribute_ring(engine, indir, sock_rx(sock, engine->queue), default_bucket);
    append(&left, later);
    if (indir->member_count > 0) {
        for (struct rte_mbuf *mbuf = left.head; mbuf; mbuf = packet_of(mbuf)->next)
            indir->buckets[tag_of(mbuf)->bucket].is_moving = true;
        left = hold_moving(indir, left);
        indir->moved_at = engine->now;
    }
    set_busy(engine, indir, indir->member_count > 0);
    engine->classifier->needs_poller = true;
    while (left.head && !is_closing)
        sched_queue_to_socket(engine, sock, packet_list_pop(&left));
    packet_list_drop(&left, &engine->drops, DROP_SOCKET_CLOSED);
}
