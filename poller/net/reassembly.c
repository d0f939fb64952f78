/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/reassembly.h"

#include "poller/clock.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

enum { FRAGMENT_ALIGNMENT = 8 };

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
    for (unsigned i = 0; i < REASSEMBLY_MAX_DATAGRAMS; i++)
        TAILQ_INSERT_TAIL(&table->unused, &table->slots[i], link);
}

/* Frees the slot, and hands over its fragments. */
static struct packet_list retire(struct reassembly *table, struct partial_datagram *datagram)
{
    TAILQ_REMOVE(&table->active, datagram, link);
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

/* Starts a datagram if none has. */
static struct partial_datagram *datagram_for(struct reassembly *table, const struct packet *packet,
                                             uint32_t id, uint64_t now)
{
    struct partial_datagram *datagram;

    TAILQ_FOREACH_REVERSE (datagram, &table->active, partial_list, link)
        if (datagram->id == id && of_one_flow(packet_of(datagram->fragments.head), packet))
            return datagram;
    if (TAILQ_EMPTY(&table->unused))
        discard(table, TAILQ_FIRST(&table->active), DROP_FRAGMENT_EVICTED);

    datagram = TAILQ_FIRST(&table->unused);
    TAILQ_REMOVE(&table->unused, datagram, link);
    *datagram = (struct partial_datagram){.started_at = now, .id = id};
    TAILQ_INSERT_TAIL(&table->active, datagram, link);
    return datagram;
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

SLOW_PATH struct rte_mbuf *reassembly_add(struct reassembly *table, struct rte_mbuf *fragment,
                                          uint32_t id, bool is_last, uint64_t now)
{
    if (!well_formed(fragment, is_last)) {
        drop(table->drops, DROP_FRAGMENT_MALFORMED, fragment);
        return NULL;
    }
    while (table->buffers > 0 && table->buffers + fragment->nb_segs > REASSEMBLY_MAX_BUFFERS)
        discard(table, TAILQ_FIRST(&table->active), DROP_FRAGMENT_EVICTED);

    struct partial_datagram *datagram = datagram_for(table, packet_of(fragment), id, now);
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
    if (is_last)
        datagram->length = end_of(fragment);
    if (datagram->bytes != datagram->length)
        return NULL;
    return chain(retire(table, datagram), datagram->length);
}

void reassembly_expire(struct reassembly *table, uint64_t now)
{
    for (struct partial_datagram *oldest; (oldest = TAILQ_FIRST(&table->active)) != NULL;) {
        if (within_ms(now, oldest->started_at, REASSEMBLY_TIMEOUT_MS))
            break;
        discard(table, oldest, DROP_FRAGMENT_EXPIRED);
    }
}
