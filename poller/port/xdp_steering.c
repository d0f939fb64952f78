/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_steering.h"

#include "poller/port/xdp.h"

_Static_assert(RULES_MAX_ADDRESSES >= MAX_PORT_SECTIONS * MAX_INTERFACE_ADDRESSES,
               "all of a port's own addresses fit");
_Static_assert((int)RULES_MAX_PREFIXES >= (int)MAX_PREFIXES, "and all prefixes");
_Static_assert(MAX_PORT_SECTIONS <= CHAR_BIT, "and each section has a bit in a byte");

struct address_plan {
    struct rules_address entries[RULES_MAX_ADDRESSES];
    unsigned count;
    unsigned bits;
};

static bool is_link_of(const struct interface *interface, unsigned port)
{
    return interface->port == port && !interface->is_overlay;
}

static void plan_address(struct address_plan *plan, const struct ip_address *address, unsigned vlan,
                         bool is_the_kernels)
{
    if (!is_the_kernels || plan->bits < RULES_SHARED_BITS)
        plan->entries[plan->count++] = (struct rules_address){
            address->high, address->low, vlan, is_the_kernels ? 1U << plan->bits++ : 0};
}

static void plan_interface(struct address_plan *plan, const struct interface *interface,
                           const struct ip_prefix *kernels, unsigned count)
{
    for (unsigned i = 0; interface->is_shared && i < count; i++)
        plan_address(plan, &kernels[i].address, 0, true);
    for (unsigned i = 0; i < interface->address_count; i++) {
        const struct ip_address *own = &interface->addresses[i].address;
        bool is_the_kernels = false;

        for (unsigned k = 0; k < count; k++)
            is_the_kernels |= !interface->vlan && ip_equal(own, &kernels[k].address);
        plan_address(plan, own, interface->vlan, is_the_kernels);
    }
}

/* The kernel's socket stays on the port even if ours ceases to allow that. */
static bool is_reused(const struct binding *groups, bool was_reused)
{
    for (const struct binding *group = groups; group; group = group->next_group)
        for (const struct binding *one = group; one && !one->remote.port; one = one->older)
            if (was_reused || one->reuse_address || one->reuse_port)
                return true;
    return false;
}

/* Mark and sweep, so that the program never misses a flow that stays. */
static void list_flows(struct xdp_rules *rules, const struct binding *first_group,
                       uint16_t udp_port)
{
    for (const struct binding *one = first_group; one && one->remote.port; one = one->older) {
        const struct endpoint *peer = &one->remote;
        uint64_t flow = rules_flow(udp_port, peer->port, peer->address.high, peer->address.low);

        __atomic_store_n(&rules->flows[rules_flow_slot(flow)], flow | RULES_FLOW_MARK,
                         __ATOMIC_RELAXED);
    }
    for (__u64 *flow = rules->flows; flow < rules->flows + RTE_DIM(rules->flows); flow++)
        if ((uint16_t)*flow == udp_port)
            __atomic_store_n(flow, *flow & RULES_FLOW_MARK ? *flow & ~RULES_FLOW_MARK : 0,
                             __ATOMIC_RELAXED);
}

static void update_reuse(struct xdp_rules *rules, const struct binding *groups, uint16_t udp_port)
{
    bool reused = is_reused(groups, rules->is_reused[udp_port]);

    if (reused)
        list_flows(rules, groups, udp_port);
    __atomic_store_n(&rules->is_reused[udp_port], reused, __ATOMIC_RELEASE);
}

static void update_port(const struct shared *shared, const struct port *port, uint16_t udp_port)
{
    struct xdp_rules *rules = port->xdp->program.rules;
    const struct interface *interface = &shared->interfaces.entries[port->interface];
    uint32_t bits =
        shared->l4_switch.ports[udp_port] && !interface->is_shared ? RULES_GROUP_BIT : 0;

    for (unsigned i = 0; shared->l4_switch.ports[udp_port] && i < rules->address_count; i++) {
        struct ip_address address = {rules->addresses[i].high, rules->addresses[i].low};

        if (switch_listens(&shared->l4_switch, &(struct endpoint){address, udp_port},
                           interface->index))
            bits |= rules->addresses[i].bit;
    }
    update_reuse(rules, shared->l4_switch.ports[udp_port], udp_port);
    __atomic_store_n(&rules->ports[udp_port], bits, __ATOMIC_RELEASE);
}

void steering_set_addresses(struct shared *shared, unsigned port, const struct ip_prefix *kernels,
                            unsigned count)
{
    const struct interface_table *interfaces = &shared->interfaces;
    struct xdp_rules *rules = shared->ports[port].xdp->program.rules;
    struct address_plan plan = {0};

    memcpy(rules->mac, &interfaces->entries[shared->ports[port].interface].mac, sizeof(rules->mac));
    for (unsigned i = 0; i < interfaces->count; i++) {
        if (!is_link_of(&interfaces->entries[i], port))
            continue;
        plan_interface(&plan, &interfaces->entries[i], kernels, count);
        rules->interface_bits[interfaces->entries[i].vlan] = (uint8_t)(1U << i);
    }
    if (memcmp(rules->addresses, plan.entries, sizeof(plan.entries)) == 0)
        return;
    /* Meanwhile the program may err either way. Both sides deliver what the other should have. */
    memcpy(rules->addresses, plan.entries, sizeof(plan.entries));
    __atomic_store_n(&rules->address_count, plan.count, __ATOMIC_RELEASE);
    for (unsigned udp_port = 1; udp_port <= UINT16_MAX; udp_port++)
        if (shared->l4_switch.ports[udp_port])
            update_port(shared, &shared->ports[port], (uint16_t)udp_port);
}

void steering_set_mtu(const struct port *port, unsigned kernels)
{
    unsigned ours = port->xdp->plan.mtu;
    struct xdp_rules *rules = port->xdp->program.rules;

    __atomic_store_n(&rules->max_unfragmented, ours, __ATOMIC_RELAXED);
    /* The first fragment decides for all, and need not be the longest. */
    __atomic_store_n(&rules->max_fragment, kernels > ours ? 0 : ours, __ATOMIC_RELAXED);
}

/* A bit for each of the port's interfaces that the socket receives on. */
static unsigned bound_interfaces(const struct interface_table *interfaces,
                                 const struct binding *binding, unsigned port)
{
    unsigned bits = 0;

    for (unsigned i = 0; i < interfaces->count; i++)
        if (is_link_of(&interfaces->entries[i], port) &&
            (!binding->device || binding->device == interfaces->entries[i].index))
            bits |= 1U << i;
    return bits;
}

/* A prefix that stays keeps its entry, so the program never misses it. An unused one matches
 * nothing. */
static void list_prefixes(const struct shared *shared, unsigned port)
{
    enum { OF_NO_FAMILY = 2 };
    struct xdp_rules *rules = shared->ports[port].xdp->program.rules;
    struct rules_prefix wanted[MAX_PREFIXES];
    unsigned count = 0;

    for (const struct binding *group = shared->l4_switch.ports[RAW_PLACE];
         group && group->has_prefix && count < MAX_PREFIXES; group = group->next_group) {
        struct ip_prefix prefix = binding_prefix(group);
        struct ip_address mask = prefix_mask(&prefix);
        unsigned interfaces = bound_interfaces(&shared->interfaces, group, port);

        if (interfaces)
            wanted[count++] = (struct rules_prefix){{prefix.address.high, prefix.address.low},
                                                    {mask.high, mask.low},
                                                    interfaces,
                                                    !group->is_ipv6};
    }
    for (struct rules_prefix *had = rules->prefixes; had < rules->prefixes + rules->prefix_count;
         had++) {
        unsigned i = 0;

        while (i < count && memcmp(had, &wanted[i], sizeof(*had)) != 0)
            i++;
        if (i < count)
            wanted[i] = wanted[--count];
        else
            __atomic_store_n(&had->is_ipv4, OF_NO_FAMILY, __ATOMIC_RELEASE);
    }
    for (unsigned i = 0; count > 0; i++) {
        if (i < rules->prefix_count && rules->prefixes[i].is_ipv4 != OF_NO_FAMILY)
            continue;
        atomic_thread_fence(memory_order_release); /* after the entry has ceased to match */
        memcpy(&rules->prefixes[i], &wanted[--count], offsetof(struct rules_prefix, is_ipv4));
        __atomic_store_n(&rules->prefixes[i].is_ipv4, wanted[count].is_ipv4, __ATOMIC_RELEASE);
        __atomic_store_n(&rules->prefix_count, RTE_MAX(rules->prefix_count, i + 1ULL),
                         __ATOMIC_RELEASE);
    }
}

void steering_follow_port(const struct shared *shared, unsigned slot)
{
    for (unsigned i = 0; slot != 0 && i < shared->port_count; i++) {
        const struct port *port = &shared->ports[i];

        if (port->xdp && slot != RAW_PLACE)
            update_port(shared, port, (uint16_t)slot);
        else if (port->xdp && !shared->interfaces.entries[port->interface].is_shared)
            list_prefixes(shared, i);
    }
}

uint64_t steering_dropped(const struct shared *shared)
{
    uint64_t dropped = 0;

    for (unsigned i = 0; i < shared->port_count; i++)
        if (shared->ports[i].xdp)
            dropped +=
                __atomic_load_n(&shared->ports[i].xdp->program.rules->dropped, __ATOMIC_RELAXED);
    return dropped;
}

static struct xdp_rules *rules_of(const struct port *port)
{
    return port->xdp ? port->xdp->program.rules : NULL;
}

void steering_set_host_policy(const struct port *port, const struct host_table *table,
                              const uint8_t *translated)
{
    struct xdp_rules *rules = rules_of(port);

    if (!rules)
        return;

    bool has_translated = translated && memchr(translated, 1, HOST_FLOW_SLOTS);
    unsigned spare = !rules->host_table_in_use;

    if (has_translated || rules->has_translated)
        for (unsigned slot = 0; slot < HOST_FLOW_SLOTS; slot++)
            rules->translated[slot] = has_translated && translated[slot];
    __atomic_store_n(&rules->has_translated, has_translated, __ATOMIC_RELEASE);
    /* Or two changes in quick succession could overwrite one that the program is still reading. */
    if (memcmp(&rules->host_tables[!spare], table, sizeof(*table)) == 0)
        return;
    memcpy(&rules->host_tables[spare], table, sizeof(*table));
    __atomic_store_n(&rules->host_table_in_use, spare, __ATOMIC_RELEASE);
}

void steering_add_translated(const struct port *port, uint32_t slot)
{
    struct xdp_rules *rules = rules_of(port);

    if (rules) {
        rules->translated[slot] = 1;
        __atomic_store_n(&rules->has_translated, true, __ATOMIC_RELEASE);
    }
}

bool steering_read_errors(const struct port *port, uint8_t *has_errors, bool forgets)
{
    struct xdp_rules *rules = rules_of(port);
    bool has_news = rules && __atomic_exchange_n(&rules->new_errors, 0, __ATOMIC_ACQ_REL) > 0;

    if (rules && forgets)
        memset(rules->has_errors, 0, sizeof(rules->has_errors));
    for (unsigned slot = 0; has_news && slot < HOST_FLOW_SLOTS; slot++)
        has_errors[slot] |= rules->has_errors[slot];
    return has_news;
}

bool steering_add_known(const struct port *port, const struct host_flow *flow)
{
    struct xdp_rules *rules = rules_of(port);
    uint64_t key = host_flow_key(flow);

    if (!rules)
        return false;

    uint32_t entry = (uint32_t)key | (uint8_t)rules->epoch;

    return __atomic_exchange_n(&rules->known_flows[host_key_slot(key)], entry, __ATOMIC_RELAXED) !=
           entry;
}

void steering_end_epoch(const struct port *port)
{
    struct xdp_rules *rules = rules_of(port);

    /* Or they would count again when the epoch's byte comes round. */
    for (unsigned slot = 0; rules && slot < HOST_FLOW_SLOTS; slot++)
        if (rules->known_flows[slot] && (uint8_t)rules->known_flows[slot] != (uint8_t)rules->epoch)
            rules->known_flows[slot] = 0;
    if (rules)
        __atomic_store_n(&rules->epoch, rules->epoch + 1, __ATOMIC_RELAXED);
}
