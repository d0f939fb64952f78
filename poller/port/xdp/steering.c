/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp/steering.h"

#include "poller/port/xdp/xdp.h"

_Static_assert(RULES_MAX_ADDRESSES >= MAX_PORT_SECTIONS * MAX_INTERFACE_ADDRESSES,
               "all of a port's own addresses fit");

struct address_plan {
    struct rules_address entries[RULES_MAX_ADDRESSES];
    unsigned count;
    unsigned bits;
};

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

/* Marks those that there are and sweeps the rest, so that a lasting one is never missing. */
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

static void follow_reuse(struct xdp_rules *rules, const struct binding *groups, uint16_t udp_port)
{
    bool reused = is_reused(groups, rules->is_reused[udp_port]);

    if (reused)
        list_flows(rules, groups, udp_port);
    __atomic_store_n(&rules->is_reused[udp_port], reused, __ATOMIC_RELEASE);
}

static void follow_on(const struct shared *shared, const struct port *port, uint16_t udp_port)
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
    follow_reuse(rules, shared->l4_switch.ports[udp_port], udp_port);
    __atomic_store_n(&rules->ports[udp_port], bits, __ATOMIC_RELEASE);
}

void steering_set_addresses(struct shared *shared, unsigned port, const struct ip_prefix *kernels,
                            unsigned count)
{
    const struct interface_table *interfaces = &shared->interfaces;
    struct xdp_rules *rules = shared->ports[port].xdp->program.rules;
    struct address_plan plan = {0};

    memcpy(rules->mac, &interfaces->entries[shared->ports[port].interface].mac, sizeof(rules->mac));
    for (unsigned i = 0; i < interfaces->count; i++)
        if (interfaces->entries[i].port == port && !interfaces->entries[i].is_overlay)
            plan_interface(&plan, &interfaces->entries[i], kernels, count);
    if (memcmp(rules->addresses, plan.entries, sizeof(plan.entries)) == 0)
        return;
    /* Meanwhile the program may err either way. Both sides deliver what the other should have. */
    memcpy(rules->addresses, plan.entries, sizeof(plan.entries));
    __atomic_store_n(&rules->address_count, plan.count, __ATOMIC_RELEASE);
    for (unsigned udp_port = 1; udp_port <= UINT16_MAX; udp_port++)
        if (shared->l4_switch.ports[udp_port])
            follow_on(shared, &shared->ports[port], (uint16_t)udp_port);
}

void steering_set_mtu(const struct port *port, unsigned ours, unsigned kernels)
{
    struct xdp_rules *rules = port->xdp->program.rules;

    __atomic_store_n(&rules->longest_whole, ours, __ATOMIC_RELAXED);
    /* The first fragment decides for all, and need not be the longest. */
    __atomic_store_n(&rules->longest_fragment, kernels > ours ? 0 : ours, __ATOMIC_RELAXED);
}

void steering_follow_port(const struct shared *shared, uint16_t udp_port)
{
    for (unsigned i = 0; udp_port != 0 && i < shared->port_count; i++)
        if (shared->ports[i].xdp)
            follow_on(shared, &shared->ports[i], udp_port);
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
