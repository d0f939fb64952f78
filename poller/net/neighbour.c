/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/neighbour.h"

#include "poller/base/random.h"
#include "poller/net/arp.h"
#include "poller/net/errors.h"
#include "poller/net/ndp.h"
#include "poller/net/output.h"
#include "poller/shm/engine.h"
#include "poller/shm/handoff.h"
#include "poller/shm/tap.h"

void neighbour_table_init(struct neighbour_table *table)
{
    table->seed = (uint32_t)random_u64();
    table->last_used[false] = table->last_used[true] = &table->nobody;
}

static struct neighbour **bucket_of(struct neighbour_table *table, const struct neighbour_key *key)
{
    return &table->buckets[ip_hash(&key->address, table->seed + key->interface) % MAX_NEIGHBOURS];
}

static struct neighbour *find(struct neighbour_table *table, const struct neighbour_key *key)
{
    struct neighbour *neighbour = *bucket_of(table, key);

    while (neighbour && memcmp(&neighbour->key, key, sizeof(*key)) != 0)
        neighbour = neighbour->next;
    return neighbour;
}

static void forget(struct neighbour_table *table, struct neighbour *neighbour)
{
    struct neighbour **link = bucket_of(table, &neighbour->key);

    while (*link != neighbour)
        link = &(*link)->next;
    *link = neighbour->next;
    neighbour->in_use = false;
    table->first_free = RTE_MIN(table->first_free, (unsigned)(neighbour - table->entries));
}

/* Makes room by forgetting the entry that was used longest ago, of those that hold no frames.
 * Not an overlay's last: its frame may be on the way into the tunnel. */
static void evict(struct neighbour_table *table)
{
    struct neighbour *oldest = NULL;

    for (unsigned i = 0; i < table->high_water; i++) {
        struct neighbour *neighbour = &table->entries[i];

        if (neighbour->in_use && neighbour->held.count == 0 &&
            neighbour != table->last_used[true] &&
            (!oldest || neighbour->used_at < oldest->used_at))
            oldest = neighbour;
    }
    if (oldest)
        forget(table, oldest);
}

static struct neighbour *add(struct neighbour_table *table, const struct neighbour_key *key)
{
    while (table->first_free < MAX_NEIGHBOURS && table->entries[table->first_free].in_use)
        table->first_free++;
    if (table->first_free == MAX_NEIGHBOURS)
        return NULL;

    struct neighbour *neighbour = &table->entries[table->first_free];
    struct neighbour **bucket = bucket_of(table, key);

    table->high_water = RTE_MAX(table->high_water, table->first_free + 1);
    *neighbour = (struct neighbour){.key = *key, .next = *bucket};
    crash_barrier();
    neighbour->in_use = true;
    *bucket = neighbour;
    return neighbour;
}

void neighbour_table_repair(struct neighbour_table *table)
{
    memset(table->buckets, 0, sizeof(table->buckets));
    table->held = table->first_free = 0;
    for (struct neighbour *each = table->entries; each < table->entries + table->high_water;
         each++) {
        if (!each->in_use)
            continue;
        each->next = *bucket_of(table, &each->key);
        *bucket_of(table, &each->key) = each;
        packet_list_repair(&each->held);
        table->held += each->held.count;
        if (each->held.count > 0)
            each->probes = RTE_MAX(each->probes, 1);
    }
}

static NOINLINE void probe(struct engine *engine, struct neighbour *neighbour)
{
    neighbour->probes++;
    neighbour->probed_at = engine->now;
    if (ip_is_v4(&neighbour->key.address))
        arp_request(engine, (uint8_t)neighbour->key.interface, &neighbour->key.address);
    else
        ndp_solicit(engine, (uint8_t)neighbour->key.interface, &neighbour->key.address);
}

static NOINLINE struct neighbour *find_or_make_room(struct neighbour_table *table,
                                                    const struct neighbour_key *key)
{
    struct neighbour *neighbour = find(table, key);

    if (!neighbour)
        neighbour = add(table, key);
    if (!neighbour) {
        evict(table);
        neighbour = add(table, key);
    }
    return neighbour;
}

struct neighbour *neighbour_use(struct engine *engine, uint8_t interface,
                                const struct ip_address *address)
{
    struct neighbour_table *table = &engine->neighbours;
    bool on_overlay = engine->shared->interfaces.entries[interface].is_overlay;
    struct neighbour *neighbour = table->last_used[on_overlay];

    if (unlikely(!neighbour->in_use || neighbour->key.interface != interface ||
                 !ip_equal(&neighbour->key.address, address))) {
        neighbour = find_or_make_room(table, &(struct neighbour_key){*address, interface});
        if (!neighbour)
            return NULL;
        table->last_used[on_overlay] = neighbour;
    }
    neighbour->used_at = engine->now;

    /* A stale address stays in use while it is checked, so that ageing delays no datagram. */
    bool trusted = neighbour->resolved &&
                   within_ms(engine->now, neighbour->confirmed_at, NEIGHBOUR_REACHABLE_MS);

    if (unlikely(!trusted && neighbour->probes == 0))
        probe(engine, neighbour);
    return neighbour;
}

NOINLINE bool neighbour_admits_reply(struct engine *engine, uint8_t interface,
                                     const struct ip_address *address)
{
    const struct neighbour *known =
        find(&engine->neighbours, &(struct neighbour_key){*address, interface});

    return (known && known->resolved) || engine->neighbours.held < NEIGHBOURS_MAX_HELD_REPLIES;
}

bool neighbour_may_answer(const struct engine *engine, const struct neighbour *neighbour)
{
    return !neighbour->was_silent && neighbour->probes == 1 &&
           within_ms(engine->now, neighbour->probed_at, NEIGHBOUR_PATIENCE_MS);
}

int neighbour_check_room(const struct engine *engine, const struct neighbour *neighbour)
{
    /* Half is kept for first datagrams, which dead peers' backlogs must not crowd out. */
    unsigned limit = neighbour->held.count == 0 ? NEIGHBOURS_MAX_HELD : NEIGHBOURS_MAX_HELD / 2;

    if (neighbour->held.count < NEIGHBOUR_MAX_HELD && engine->neighbours.held < limit)
        return 0;

    /*
     * An answer is probably on its way, so hold the sender back rather than lose its burst. But not
     * for long, nor twice: the same socket may be serving peers that are alive.
     */
    return neighbour_may_answer(engine, neighbour) ? -EAGAIN : -ENOBUFS;
}

void neighbour_hold(struct engine *engine, struct neighbour *neighbour, struct rte_mbuf *frame)
{
    packet_list_insert(&neighbour->held, neighbour->held.tail, frame);
    engine->neighbours.held++;
}

bool neighbour_take_news(struct engine *engine, const struct neighbour_news *news)
{
    const struct mac_address *mac = &news->mac;
    struct neighbour_key key = news->key;
    enum learning how = news->how;
    struct neighbour *neighbour = find(&engine->neighbours, &key);

    /* Those who merely ask for us push nobody out of a full table. */
    if (!neighbour && how == LEARN_ADD)
        neighbour = add(&engine->neighbours, &key);
    if (!neighbour ||
        (how == LEARN_CONFIRM && neighbour->resolved && !mac_equal(&neighbour->mac, mac)))
        return false;

    if (!neighbour->resolved || !mac_equal(&neighbour->mac, mac))
        engine_invalidate_templates(engine);
    neighbour->resolved &= mac_equal(&neighbour->mac, mac);
    crash_barrier();
    neighbour->mac = *mac;
    crash_barrier();
    neighbour->resolved = true;
    neighbour->was_silent = false;
    neighbour->probes = 0;
    neighbour->confirmed_at = engine->now;

    /* Taken out first: a tunnel looks for neighbours of its own, and may reuse this entry. */
    struct packet_list held = neighbour->held;

    neighbour->held = (struct packet_list){0};
    engine->neighbours.held -= held.count;
    crash_barrier();
    for (struct rte_mbuf *frame; (frame = packet_list_pop(&held)) != NULL;) {
        rte_pktmbuf_mtod(frame, struct ethernet_header *)->destination = *mac;
        output_frame(engine, &engine->shared->interfaces.entries[key.interface], frame);
    }
    return true;
}

bool neighbour_learn(struct engine *engine, uint8_t interface, const struct ip_address *address,
                     const struct mac_address *mac, enum learning how)
{
    struct neighbour_news news = {{*address, interface}, *mac, how};

    handoff_announce(engine, HANDOFF_NEIGHBOUR, &news, sizeof(news));
    return neighbour_take_news(engine, &news);
}

static void tell_sender(struct engine *engine, struct rte_mbuf *frame)
{
    const struct packet *packet = packet_of(frame);
    const struct interface *link = &engine->shared->interfaces.entries[packet->interface];
    struct icmp_quote quote;

    packet_pull(frame, output_link_header_size(link));
    if (!icmp_read_quote(ip_family_of(&packet->next_hop), rte_pktmbuf_mtod(frame, void *),
                         frame->data_len, &quote))
        return;

    const struct udp_header *udp =
        rte_pktmbuf_mtod_offset(frame, struct udp_header *, quote.payload_offset) - 1;

    packet_pull(frame, (uint16_t)quote.payload_offset);
    packet_truncate(frame, ntohs(udp->length) - sizeof(*udp)); /* Ethernet's padding */
    errors_report_unreachable(engine, frame, &quote, UNREACHABLE_HOST);
}

void neighbour_report_silence(struct engine *engine, struct rte_mbuf *frame)
{
    if (engine->tap)
        tap_mark(engine->tap, engine->shared->interfaces.entries[packet_of(frame)->interface].port,
                 TAP_OUT, frame);
    tell_sender(engine, frame);
    drop(&engine->drops, DROP_NEIGHBOUR_SILENT, frame);
}

static void give_up(struct engine *engine, struct neighbour *neighbour)
{
    engine->neighbours.held -= neighbour->held.count;
    for (struct rte_mbuf *frame; (frame = packet_list_pop(&neighbour->held)) != NULL;) {
        packet_of(frame)->interface = (uint8_t)neighbour->key.interface;
        packet_of(frame)->next_hop = neighbour->key.address;
        if (engine->queue == 0)
            neighbour_report_silence(engine, frame);
        else
            handoff_send(engine, 0, HANDOFF_UNDELIVERED, frame);
    }
    engine_invalidate_templates(engine);
    neighbour->resolved = false;
    neighbour->was_silent = true;
    neighbour->probes = 0;
}

static void age(struct engine *engine, struct neighbour *neighbour)
{
    if (neighbour->probes == 0) {
        uint64_t touched_at = RTE_MAX(neighbour->used_at, neighbour->confirmed_at);

        if (!within_ms(engine->now, touched_at, NEIGHBOUR_FORGET_MS))
            forget(&engine->neighbours, neighbour);
    } else if (!within_ms(engine->now, neighbour->probed_at, NEIGHBOUR_PROBE_INTERVAL_MS)) {
        if (neighbour->probes < NEIGHBOUR_PROBES)
            probe(engine, neighbour);
        else
            give_up(engine, neighbour);
    }
}

void neighbour_run_timers(struct engine *engine)
{
    for (unsigned i = 0; i < engine->neighbours.high_water; i++)
        if (engine->neighbours.entries[i].in_use)
            age(engine, &engine->neighbours.entries[i]);
}

void neighbour_link_came_up(struct engine *engine, uint8_t interface)
{
    for (unsigned i = 0; i < engine->neighbours.high_water; i++) {
        struct neighbour *neighbour = &engine->neighbours.entries[i];

        if (!neighbour->in_use || neighbour->key.interface != interface)
            continue;
        if (neighbour->held.count > 0) {
            neighbour->probes = 0;
            probe(engine, neighbour);
        } else {
            forget(&engine->neighbours, neighbour);
        }
    }
}
