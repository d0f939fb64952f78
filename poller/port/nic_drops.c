/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/nic_drops.h"

#include "poller/base/atomic.h"
#include "poller/base/dpdk.h"
#include "poller/port/flow.h"
#include "wire/address.h"

#include <pthread.h>

enum { MAX_NIC_DROPS = 256 };

struct nic_drop {
    struct drop_key key;
    uint32_t rule; /* zero in a free entry */
    uint32_t priority;
    uint64_t packets;
    uint64_t bytes;
    struct counted_flow {
        struct rte_flow *flow;
        struct rte_flow_query_count seen; /* not every driver can reset its counters */
    } flows[MAX_PORTS][FAMILY_COUNT];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct port *ports[MAX_PORTS];
static struct nic_drop drops[MAX_NIC_DROPS];
static uint32_t least_priority;

static const struct rte_flow_action_count counter;
static const struct rte_flow_action actions[] = {
    {RTE_FLOW_ACTION_TYPE_COUNT, &counter}, {RTE_FLOW_ACTION_TYPE_DROP, NULL}, {0}};

/* The items of a pattern, or their masks. Their fields' names differ between DPDK's releases. */
struct headers {
    struct rte_flow_item_ipv4 ipv4;
    struct rte_flow_item_ipv6 ipv6;
    struct rte_flow_item_udp udp;
    struct rte_flow_item_gtp gtp;
    struct rte_flow_item_vxlan vxlan;
};

static struct headers headers_of(const struct drop_key *key)
{
    enum { ID_OFFSET = 4 }; /* in both tunnels' headers */
    struct ip_address source = {key->source[0], key->source[1]};
    struct ip_address destination = {key->destination[0], key->destination[1]};
    struct headers headers = {
        .ipv4.hdr = {.src_addr = ip_to_v4(&source), .dst_addr = ip_to_v4(&destination)},
        .udp.hdr = {.src_port = key->source_port, .dst_port = key->port}};

    memcpy(&headers.ipv6.hdr.src_addr, key->source, sizeof(key->source));
    memcpy(&headers.ipv6.hdr.dst_addr, key->destination, sizeof(key->destination));
    memcpy((char *)&headers.gtp + ID_OFFSET, &key->teid, sizeof(key->teid));
    memcpy((char *)&headers.vxlan + ID_OFFSET, &key->vni, sizeof(key->vni));
    return headers;
}

static struct drop_key mask_of(uint32_t fields)
{
    uint64_t source = fields & DROP_BY_SOURCE ? UINT64_MAX : 0;
    uint64_t destination = fields & DROP_BY_DESTINATION ? UINT64_MAX : 0;

    return (struct drop_key){{source, source},
                             {destination, destination},
                             RTE_BE32(0xffffff00),
                             UINT32_MAX,
                             fields & DROP_BY_SOURCE_PORT ? UINT16_MAX : 0,
                             fields & DROP_BY_PORT ? UINT16_MAX : 0,
                             fields};
}

static bool can_match(const struct drop_key *key, enum ip_family family)
{
    const __u64 *address = key->fields & DROP_BY_SOURCE ? key->source : key->destination;

    return !(key->fields & (DROP_BY_SOURCE | DROP_BY_DESTINATION)) ||
           ip_family_of(&(struct ip_address){address[0], address[1]}) == family;
}

static struct rte_flow *offer(uint16_t id, const struct drop_key *key, enum ip_family family)
{
    struct drop_key ones = mask_of(key->fields);
    struct headers spec = headers_of(key);
    struct headers mask = headers_of(&ones);
    struct flow_pattern pattern = {0};

    pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_ETH, NULL, NULL);
    if (family == FAMILY_IPV4)
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_IPV4, &spec.ipv4, &mask.ipv4);
    else
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_IPV6, &spec.ipv6, &mask.ipv6);
    pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_UDP, &spec.udp, &mask.udp);
    if (key->fields & DROP_BY_TEID)
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_GTPU, &spec.gtp, &mask.gtp);
    if (key->fields & DROP_BY_VNI)
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_VXLAN, &spec.vxlan, &mask.vxlan);
    return can_match(key, family) ? flow_offer(id, &pattern, actions) : NULL;
}

/* A NIC counts frames, and a rule IP packets. False if it cannot tell. */
static bool collect(struct nic_drop *drop, struct port *port, struct counted_flow *counted)
{
    struct rte_flow_query_count now = {0};

    if (!counted->flow ||
        dpdk.rte_flow_query(port->id, counted->flow, actions, &now, &(struct rte_flow_error){0}) ||
        !now.hits_set)
        return false;

    uint64_t packets = now.hits - counted->seen.hits;
    uint64_t bytes = now.bytes_set ? now.bytes - counted->seen.bytes : 0;

    counted->seen = now;
    drop->packets += packets;
    drop->bytes += bytes - RTE_MIN(bytes, packets * RTE_ETHER_HDR_LEN);
    store_relaxed(&port->dropped_by_rules, load_relaxed(&port->dropped_by_rules) + packets);
    return true;
}

/* Returns whether the port has the rule now. */
static bool update(struct nic_drop *drop, struct port *port, bool is_wanted, bool may_offer)
{
    bool has_it = false;

    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        struct counted_flow *counted = &drop->flows[port->number][family];
        bool is_new = is_wanted && may_offer && !counted->flow;

        if (is_new)
            *counted = (struct counted_flow){.flow = offer(port->id, &drop->key, family)};
        if ((!collect(drop, port, counted) && is_new) || !is_wanted)
            flow_destroy(port->id, &counted->flow);
        has_it |= counted->flow != NULL;
    }
    return has_it;
}

static bool update_everywhere(struct nic_drop *drop, bool may_offer)
{
    bool is_wanted = drop->rule && drop->priority >= least_priority;
    bool has_it = false;

    for (unsigned i = 0; i < MAX_PORTS; i++)
        has_it |= ports[i] && update(drop, ports[i], is_wanted, may_offer);
    return has_it;
}

static struct nic_drop *find(uint32_t rule)
{
    for (struct nic_drop *drop = drops; drop < drops + MAX_NIC_DROPS; drop++)
        if (drop->rule == rule)
            return drop;
    return NULL;
}

static void set_port(struct port *port, bool is_attached)
{
    pthread_mutex_lock(&lock);
    ports[port->number] = is_attached ? port : NULL;
    for (struct nic_drop *drop = drops; drop < drops + MAX_NIC_DROPS; drop++)
        if (drop->rule)
            update(drop, port, is_attached && drop->priority >= least_priority, true);
    pthread_mutex_unlock(&lock);
}

void nic_drops_attach(struct port *port)
{
    set_port(port, true);
}

void nic_drops_detach(struct port *port)
{
    set_port(port, false);
}

bool nic_drops_have_ports(void)
{
    for (unsigned i = 0; i < MAX_PORTS; i++)
        if (ports[i])
            return true;
    return false;
}

void nic_drops_add(const struct drop_key *key, uint32_t rule, uint32_t priority)
{
    pthread_mutex_lock(&lock);

    struct nic_drop *drop = find(0);

    if (drop) {
        *drop = (struct nic_drop){.key = *key, .rule = rule, .priority = priority};
        update_everywhere(drop, true);
    }
    pthread_mutex_unlock(&lock);
}

void nic_drops_remove(uint32_t rule)
{
    pthread_mutex_lock(&lock);

    struct nic_drop *drop = find(rule);

    if (drop) {
        drop->rule = 0;
        update_everywhere(drop, false);
    }
    pthread_mutex_unlock(&lock);
}

void nic_drops_set_floor(uint32_t floor)
{
    pthread_mutex_lock(&lock);

    uint32_t before = least_priority;

    least_priority = floor;
    for (struct nic_drop *drop = drops; drop < drops + MAX_NIC_DROPS && floor != before; drop++)
        if (drop->rule && (drop->priority >= floor) != (drop->priority >= before))
            update_everywhere(drop, true);
    pthread_mutex_unlock(&lock);
}

void nic_drops_collect(void)
{
    pthread_mutex_lock(&lock);
    for (struct nic_drop *drop = drops; drop < drops + MAX_NIC_DROPS; drop++)
        if (drop->rule)
            update_everywhere(drop, false);
    pthread_mutex_unlock(&lock);
}

bool nic_drops_count(uint32_t rule, uint64_t *packets, uint64_t *bytes)
{
    pthread_mutex_lock(&lock);

    struct nic_drop *drop = find(rule);
    bool has_it = drop && update_everywhere(drop, false);

    if (drop) {
        *packets += drop->packets;
        *bytes += drop->bytes;
    }
    pthread_mutex_unlock(&lock);
    return has_it;
}

void nic_drops_forget(void)
{
    for (struct nic_drop *drop = drops; drop < drops + MAX_NIC_DROPS; drop++)
        if (drop->rule)
            nic_drops_remove(drop->rule);
    nic_drops_set_floor(0);
}
