/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/reassembly.h"

#include "poller/base/clock.h"
#include "poller/base/random.h"
#include "poller/shm/pool.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

#include <netinet/ip.h>

enum { FRAGMENT_ALIGNMENT = 8 };

/* See choose_victim(). */
enum { OVERDUE_MS = 500, SPARED_NEWEST = 32 };

enum fit { FIT_NEW, FIT_REPEATED, FIT_CONFLICT };

static uint32_t start_of(struct rte_mbuf *fragment)
{
    return packet_of(fragment)->arrival.fragment_offset;
}

static uint32_t end_of(struct rte_mbuf *fragment)
{
    return start_of(fragment) + fragment->pkt_len;
}

void reassembly_init(struct reassembly *table, struct drop_counters *drops)
{
    TAILQ_INIT(&table->active);
    TAILQ_INIT(&table->unused);
    table->buffers = 0;
    table->drops = drops;
    table->seed = random_u64();
    table->slots_used = 0;
    for (unsigned i = 0; i < REASSEMBLY_BUCKETS; i++)
        LIST_INIT(&table->buckets[i]);
}

/* Frees the slot, and hands over its fragments. */
static struct packet_list retire(struct reassembly *table, struct partial_datagram *datagram)
{
    TAILQ_REMOVE(&table->active, datagram, link);
    LIST_REMOVE(datagram, in_bucket);
    TAILQ_INSERT_HEAD(&table->unused, datagram, link);
    table->buffers -= datagram->buffers;
    return datagram->fragments;
}

static void discard(struct reassembly *table, struct partial_datagram *datagram,
                    enum drop_reason reason)
{
    struct packet_list fragments = retire(table, datagram);

    packet_list_drop(&fragments, table->drops, reason);
}

static bool of_one_flow(const struct packet *a, const struct packet *b)
{
    if (!ip_equal(&a->source, &b->source) || !ip_equal(&a->destination, &b->destination))
        return false;
    if (ip_is_v4(&a->source))
        return a->protocol == b->protocol;
    /* As in Linux, these destinations are different ones on each link. */
    return a->interface == b->interface ||
           !(ip_is_multicast(&a->destination) || ip_needs_interface(&a->destination));
}

/* An IPv4 source's datagrams share a bucket. The distance limits how many it has. */
static struct partial_bucket *bucket_of(struct reassembly *table, const struct packet *packet,
                                        uint32_t id)
{
    uint64_t seed =
        ip_is_v4(&packet->source) ? table->seed : ip_hash(&packet->destination, table->seed + id);

    return &table->buckets[ip_hash(&packet->source, seed) % REASSEMBLY_BUCKETS];
}

static bool is_outrun_elsewhere(const struct partial_datagram *datagram,
                                const struct packet *packet)
{
    return (int32_t)(packet->arrival.source_count - datagram->source_count) >
           (packet->arrival.has_changed_queue ? REASSEMBLY_MAX_DISTANCE : REASSEMBLY_MAX_LEAD);
}

/* The fragment's datagram, or NULL. Gives up those of its source that it leaves too far behind. */
static struct partial_datagram *find_datagram(struct reassembly *table, const struct packet *packet,
                                              uint32_t id)
{
    struct partial_datagram *found = NULL;

    for (struct partial_datagram *next, *each = LIST_FIRST(bucket_of(table, packet, id)); each;
         each = next) {
        const struct packet *first = packet_of(each->fragments.head);
        bool is_match = each->id == id && of_one_flow(first, packet);

        next = LIST_NEXT(each, in_bucket);
        if (ip_is_v4(&packet->source) && ip_equal(&first->source, &packet->source) &&
            (is_match ? is_outrun_elsewhere(each, packet)
                      : ++each->distance >= REASSEMBLY_MAX_DISTANCE))
            discard(table, each, DROP_FRAGMENT_EXPIRED);
        else if (is_match)
            found = each;
    }
    return found;
}

/* There is a slot, since each datagram has a buffer. */
static struct partial_datagram *
start_datagram(struct reassembly *table, const struct packet *packet, uint32_t id, uint64_t now)
{
    struct partial_datagram *datagram = TAILQ_FIRST(&table->unused);

    if (datagram)
        TAILQ_REMOVE(&table->unused, datagram, link);
    else
        datagram = &table->slots[table->slots_used++];
    *datagram = (struct partial_datagram){.started_at = now, .id = id};
    TAILQ_INSERT_TAIL(&table->active, datagram, link);
    LIST_INSERT_HEAD(bucket_of(table, packet, id), datagram, in_bucket);
    return datagram;
}

static bool has_room(const struct reassembly *table, const struct rte_mbuf *fragment)
{
    unsigned buffers = table->buffers + fragment->nb_segs;

    return buffers <= REASSEMBLY_ASSURED_BUFFERS ||
           (buffers <= REASSEMBLY_MAX_BUFFERS &&
            pool_allows(pool_spare(fragment->pool), 0, POOL_FLOOR_BACKLOG));
}

/*
 * If the oldest always went, none would complete once too many senders take turns. If the newest
 * did, a flood would shut all others out. So unless the oldest is overdue, nearly the newest goes.
 */
static struct partial_datagram *choose_victim(struct reassembly *table, uint64_t now)
{
    struct partial_datagram *oldest = TAILQ_FIRST(&table->active);
    struct partial_datagram *victim = TAILQ_LAST(&table->active, partial_list);

    if (!within_ms(now, oldest->started_at, OVERDUE_MS))
        return oldest;
    for (int i = 0; i < SPARED_NEWEST && victim != oldest; i++)
        victim = TAILQ_PREV(victim, partial_list, link);
    return victim;
}

/* Whether a fragment that ends at `end` agrees with what is known of the datagram's length. */
static bool length_agrees(const struct partial_datagram *datagram, uint32_t end, bool is_last)
{
    if (datagram->length > 0)
        return is_last ? end == datagram->length : end < datagram->length;
    return !is_last || !datagram->fragments.tail || end_of(datagram->fragments.tail) < end;
}

/* Finds the fragment after which this one belongs. */
static enum fit find_place(const struct partial_datagram *datagram, struct rte_mbuf *fragment,
                           struct rte_mbuf **previous)
{
    *previous = datagram->fragments.tail;
    if (!*previous || end_of(*previous) <= start_of(fragment))
        return FIT_NEW;

    struct rte_mbuf *next = datagram->fragments.head;

    for (*previous = NULL; end_of(next) <= start_of(fragment); next = packet_of(next)->next)
        *previous = next;
    if (start_of(next) == start_of(fragment) && end_of(next) == end_of(fragment))
        return FIT_REPEATED;
    return start_of(next) >= end_of(fragment) ? FIT_NEW : FIT_CONFLICT;
}

static struct rte_mbuf *chain(struct packet_list fragments, uint32_t length)
{
    struct rte_mbuf *head = fragments.head;
    uint16_t buffers = 0;

    /* A fragment that came through a tunnel in fragments is a chain itself. */
    struct rte_mbuf *fragment = head;

    do {
        buffers += fragment->nb_segs;
        fragment->nb_segs = 1;
        rte_pktmbuf_lastseg(fragment)->next = packet_of(fragment)->next;
        fragment = packet_of(fragment)->next;
    } while (fragment);
    head->nb_segs = buffers;
    head->pkt_len = length;
    packet_of(head)->flags |= PACKET_REASSEMBLED;
    packet_forget_verdicts(head); /* they are about one fragment */
    return head;
}

static bool well_formed(struct rte_mbuf *fragment, bool is_last)
{
    size_t limit = ip_is_v4(&packet_of(fragment)->source)
                       ? IPV4_MAX_LENGTH - sizeof(struct ipv4_header)
                       : IPV6_MAX_PAYLOAD;

    return fragment->pkt_len > 0 && end_of(fragment) <= limit &&
           (is_last || fragment->pkt_len % FRAGMENT_ALIGNMENT == 0);
}

/* RFC 3168, 5.3: a mark of congestion is kept, and all or none must be capable of it. */
static struct rte_mbuf *complete(struct reassembly *table, struct partial_datagram *datagram)
{
    const unsigned incapable = 1 << IPTOS_ECN_NOT_ECT;

    if ((datagram->ecn_seen & incapable) && datagram->ecn_seen != incapable) {
        discard(table, datagram, DROP_FRAGMENT_OVERLAP);
        return NULL;
    }
    if (datagram->ecn_seen & 1 << IPTOS_ECN_CE)
        packet_of(datagram->fragments.head)->tos |= IPTOS_ECN_CE;
    return chain(retire(table, datagram), datagram->length);
}

NOINLINE struct rte_mbuf *reassembly_add(struct reassembly *table, struct rte_mbuf *fragment,
                                         uint32_t id, bool is_last, uint64_t now)
{
    const struct packet *packet = packet_of(fragment);

    if (!well_formed(fragment, is_last)) {
        drop(table->drops, DROP_FRAGMENT_MALFORMED, fragment);
        return NULL;
    }
    while (table->buffers > 0 && !has_room(table, fragment))
        discard(table, choose_victim(table, now), DROP_FRAGMENT_EVICTED);

    struct partial_datagram *datagram = find_datagram(table, packet, id);

    if (!datagram)
        datagram = start_datagram(table, packet, id, now);
    datagram->distance = 0;
    datagram->source_count = packet->arrival.source_count;

    struct rte_mbuf *previous;
    enum fit fit = find_place(datagram, fragment, &previous);

    if (fit == FIT_CONFLICT || !length_agrees(datagram, end_of(fragment), is_last)) {
        /* As Linux does, and RFC 5722 asks for IPv6: the whole datagram goes. */
        discard(table, datagram, DROP_FRAGMENT_OVERLAP);
        drop(table->drops, DROP_FRAGMENT_OVERLAP, fragment);
        return NULL;
    }
    if (fit == FIT_REPEATED) {
        drop(table->drops, DROP_FRAGMENT_REPEATED, fragment);
        return NULL;
    }

    packet_list_insert(&datagram->fragments, previous, fragment);
    table->buffers += fragment->nb_segs;
    datagram->buffers += fragment->nb_segs;
    datagram->bytes += fragment->pkt_len;
    datagram->ecn_seen |= 1 << IPTOS_ECN(packet->tos);
    if (is_last)
        datagram->length = end_of(fragment);
    return datagram->bytes == datagram->length ? complete(table, datagram) : NULL;
}

void reassembly_expire(struct reassembly *table, uint64_t now)
{
    for (struct partial_datagram *oldest; (oldest = TAILQ_FIRST(&table->active)) != NULL;) {
        if (within_ms(now, oldest->started_at, REASSEMBLY_TIMEOUT_MS))
            break;
        discard(table, oldest, DROP_FRAGMENT_EXPIRED);
    }
}
