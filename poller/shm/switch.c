/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/switch.h"

#include "poller/base/compiler.h"

#include <errno.h>
#include <rte_branch_prediction.h>

/* Linux's default net.ipv4.ip_local_port_range. */
enum { EPHEMERAL_FIRST = 32768, EPHEMERAL_COUNT = 60999 - EPHEMERAL_FIRST + 1 };

static bool is_hashed(const struct binding *binding)
{
    return binding->remote.port != 0 && !binding->protocol;
}

/* Whether what is bound to `own` hears datagrams for `address`. */
static bool covers(const struct ip_address *own, bool v6_only, const struct ip_address *address)
{
    if (!ip_is_any(own))
        return ip_equal(own, address);
    return ip_is_v4(address) ? !v6_only : !ip_is_v4(own);
}

bool switch_matches(const struct binding *binding, const struct flow *flow)
{
    return covers(&binding->local.address, binding->v6_only, flow->local) &&
           (!binding->device || binding->device == flow->device) &&
           (ip_is_any(&binding->remote.address) ||
            ip_equal(&binding->remote.address, flow->remote)) &&
           (ip_is_any(&binding->former_peer) || ip_is_v4(flow->remote) ||
            ip_equal(&binding->former_peer, flow->remote)) &&
           (!binding->remote.port || binding->remote.port == flow->remote_port);
}

/* Of two bindings that match, Linux takes the higher. */
static unsigned rank(const struct binding *binding)
{
    if (binding->has_prefix)
        return (binding->prefix_length + 1U) << 5 | (binding->device != 0);
    return is_hashed(binding) << 4 | !ip_is_any(&binding->local.address) << 3 |
           !ip_is_any(&binding->remote.address) << 2 | (binding->device != 0) << 1 |
           !binding->is_ipv6;
}

/* The same in full, for a flow that it matches. The lowest bit of the rank is one of its points. */
static unsigned score(const struct binding *binding, const struct flow *flow)
{
    bool is_closer = ip_is_v4(flow->remote) ? !binding->is_ipv6 : !ip_is_any(&binding->former_peer);

    return (rank(binding) >> 1 << 2) + is_closer + load_relaxed(&binding->has_heard_peer);
}

static bool is_preferred(const struct binding *one, const struct binding *other,
                         const struct flow *flow)
{
    return score(one, flow) == score(other, flow) ? one->age > other->age
                                                  : score(one, flow) > score(other, flow);
}

static bool same_group(const struct binding *a, const struct binding *b)
{
    if (is_hashed(a) || is_hashed(b))
        return is_hashed(a) && is_hashed(b);
    return ip_equal(&a->local.address, &b->local.address) &&
           ip_equal(&a->remote.address, &b->remote.address) &&
           ip_equal(&a->former_peer, &b->former_peer) && a->device == b->device &&
           a->is_ipv6 == b->is_ipv6 && a->v6_only == b->v6_only && a->has_prefix == b->has_prefix &&
           a->prefix_length == b->prefix_length;
}

static bool clashes(const struct binding *binding, const struct ip_address *address,
                    const struct binding *other)
{
    if ((binding->reuse_address && other->reuse_address) ||
        (binding->reuse_port && other->reuse_port) ||
        (binding->device && other->device && binding->device != other->device))
        return false;
    /* A dual-stack socket keeps its IPv4 port when connect() gives it an IPv6 address. */
    if (ip_is_v4(address) && ip_is_any(address) && !other->v6_only)
        return true;
    return covers(address, binding->v6_only, &other->local.address) ||
           covers(&other->local.address, other->v6_only, address);
}

static bool conflicts(const struct l4_switch *l4, const struct binding *binding,
                      const struct endpoint *local)
{
    SWITCH_FOREACH (other, l4, local->port)
        if (clashes(binding, &local->address, other))
            return true;
    return false;
}

/* Zero if all are taken. */
static uint16_t free_ephemeral_port(const struct l4_switch *l4, uint32_t random)
{
    for (uint32_t i = 0; i < EPHEMERAL_COUNT; i++) {
        uint16_t port =
            htons((uint16_t)(EPHEMERAL_FIRST + (random % EPHEMERAL_COUNT + i) % EPHEMERAL_COUNT));

        if (!l4->ports[port])
            return port;
    }
    return 0;
}

static uint64_t hash_flow(const struct l4_switch *l4, const struct ip_address *remote,
                          uint16_t remote_port, uint16_t local_port)
{
    return ip_hash(remote, l4->seed + ((uint32_t)remote_port << 16 | local_port));
}

static struct binding **bucket_of(struct l4_switch *l4, const struct binding *binding)
{
    return &l4->flows[hash_flow(l4, &binding->remote.address, binding->remote.port,
                                binding->local.port) %
                      FLOW_BUCKETS];
}

/* The link that holds the binding's group, or where that would go. */
static struct binding **find_group(struct l4_switch *l4, const struct binding *binding)
{
    struct binding **link = &l4->ports[binding_place(binding)];

    while (*link && !same_group(*link, binding) && rank(*link) >= rank(binding))
        link = &(*link)->next_group;
    return link;
}

static void count_listeners(struct l4_switch *l4)
{
    l4->copies_packets = false;
    SWITCH_FOREACH (one, l4, RAW_PLACE)
        l4->copies_packets |= one->protocol != IPPROTO_RAW;
}

void switch_insert(struct l4_switch *l4, struct binding *binding)
{
    if (binding->local.port == 0)
        return;
    switch_invalidate(l4);

    struct binding **link = find_group(l4, binding);
    bool joins = *link && same_group(*link, binding);

    binding->next_group = joins ? (*link)->next_group : *link;
    while (joins && *link && (*link)->age > binding->age)
        link = &(*link)->older;
    binding->older = joins ? *link : NULL;
    *link = binding;

    binding->names_a_peer =
        !ip_is_any(&binding->remote.address) || !ip_is_any(&binding->former_peer);
    if (is_hashed(binding)) {
        binding->next_in_bucket = *bucket_of(l4, binding);
        *bucket_of(l4, binding) = binding;
    } else if (binding->names_a_peer || load_relaxed(&binding->has_heard_peer)) {
        l4->has_had_peers = true;
    }
    if (binding->protocol)
        count_listeners(l4);
}

void switch_remove(struct l4_switch *l4, struct binding *binding)
{
    if (binding->local.port == 0)
        return;
    switch_invalidate(l4);

    struct binding **link = find_group(l4, binding);

    if (*link == binding && !binding->older) {
        *link = binding->next_group;
    } else {
        if (*link == binding)
            binding->older->next_group = binding->next_group;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a bound one is in its group. */
        while (*link != binding)
            link = &(*link)->older;
        *link = binding->older;
    }

    if (is_hashed(binding)) {
        for (link = bucket_of(l4, binding); *link != binding;)
            link = &(*link)->next_in_bucket;
        *link = binding->next_in_bucket;
    }
    if (binding->protocol)
        count_listeners(l4);
}

int switch_bind(struct l4_switch *l4, struct binding *binding, const struct endpoint *local,
                uint32_t random)
{
    struct endpoint chosen = *local;

    if (chosen.port == 0)
        chosen.port = free_ephemeral_port(l4, random);
    if (chosen.port == 0 || conflicts(l4, binding, &chosen))
        return -EADDRINUSE;
    binding->local = chosen;
    binding->age = ++l4->bindings_made;
    switch_insert(l4, binding);
    return 0;
}

int switch_admits_prefix(const struct l4_switch *l4, const struct binding *binding,
                         const struct ip_prefix *prefix)
{
    unsigned others = 0;

    for (const struct binding *group = l4->ports[RAW_PLACE]; group && group->has_prefix;
         group = group->next_group) {
        bool is_the_same = group->prefix_length == prefix->length &&
                           ip_equal(&group->local.address, &prefix->address) &&
                           (!group->device || !binding->device || group->device == binding->device);

        if (is_the_same && !(group->reuse_port && binding->reuse_port))
            return -EADDRINUSE;
        others += !is_the_same || group->device != binding->device;
    }
    return others < MAX_PREFIXES ? 0 : -ENOBUFS;
}

void switch_readdress(struct l4_switch *l4, struct binding *binding,
                      const struct ip_address *address)
{
    if (!ip_equal(&binding->local.address, address))
        binding->age = ++l4->bindings_made;
    binding->local.address = *address;
}

void switch_unbind(struct l4_switch *l4, struct binding *binding)
{
    switch_remove(l4, binding);
    binding->local.port = 0;
}

static NOINLINE struct binding *find_connected(const struct l4_switch *l4, const struct flow *flow)
{
    uint64_t hash = hash_flow(l4, flow->remote, flow->remote_port, flow->local_port);
    struct binding *best = NULL;

    for (struct binding *one = l4->flows[hash % FLOW_BUCKETS]; one; one = one->next_in_bucket)
        if (one->local.port == flow->local_port && switch_matches(one, flow) &&
            (!best || rank(one) >> 1 > rank(best) >> 1 ||
             (rank(one) >> 1 == rank(best) >> 1 && one->connection_age > best->connection_age)))
            best = one;
    return best;
}

/* Rendezvous hashing: a member that joins or leaves moves only its own flows. */
static NOINLINE struct binding *pick_by_flow(const struct l4_switch *l4, struct binding *group,
                                             const struct flow *flow)
{
    struct ip_address key = {hash_flow(l4, flow->remote, flow->remote_port, flow->local_port), 0};
    struct binding *winner = group;
    uint64_t highest = 0;

    for (struct binding *member = group; member; member = member->older) {
        uint64_t weight = member->reuse_port ? ip_hash(&key, member->age) : 0;

        if (weight > highest) {
            highest = weight;
            winner = member;
        }
    }
    return winner;
}

/* The chain is not ordered by peers. An SO_REUSEPORT group is judged by its first member. */
static NOINLINE struct binding *best_of_equals(struct binding *first, const struct flow *flow)
{
    struct binding *best = first;

    for (struct binding *group = first; group && rank(group) >> 1 == rank(first) >> 1;
         group = group->next_group)
        for (struct binding *one = group; one; one = group->reuse_port ? NULL : one->older)
            if (switch_matches(one, flow) && is_preferred(one, best, flow))
                best = one;
    return best;
}

struct binding *switch_lookup(const struct l4_switch *l4, const struct flow *flow)
{
    for (struct binding *group = l4->ports[flow->local_port]; group; group = group->next_group) {
        if (is_hashed(group)) {
            struct binding *connected = find_connected(l4, flow);

            if (connected)
                return connected;
        } else if (switch_matches(group, flow)) {
            if (unlikely(l4->has_had_peers) && (group->next_group || group->older))
                group = best_of_equals(group, flow);
            return group->reuse_port && group->older ? pick_by_flow(l4, group, flow) : group;
        }
    }
    return NULL;
}

struct binding *switch_lookup_prefix(const struct l4_switch *l4, const struct flow *flow)
{
    for (struct binding *group = l4->ports[RAW_PLACE]; group && group->has_prefix;
         group = group->next_group) {
        struct ip_prefix prefix = binding_prefix(group);

        if (prefix_contains(&prefix, flow->local) &&
            (!group->device || group->device == flow->device))
            return group->reuse_port && group->older ? pick_by_flow(l4, group, flow) : group;
    }
    return NULL;
}

bool switch_hears_raw(const struct binding *binding, const struct flow *flow)
{
    struct flow from_any_port = *flow;

    from_any_port.remote_port = binding->remote.port;
    return binding->protocol != IPPROTO_RAW && binding->local.port == flow->local_port &&
           binding->is_ipv6 != ip_is_v4(flow->local) && switch_matches(binding, &from_any_port);
}

NOINLINE struct binding *switch_member(struct l4_switch *l4, const struct binding *any,
                                       unsigned index)
{
    struct binding *member = any->reuse_port && !is_hashed(any) ? *find_group(l4, any) : NULL;
    unsigned count = 0;

    for (const struct binding *one = member; one; one = one->older)
        count++;
    for (unsigned newer = index + 1; member && newer < count; newer++)
        member = member->older;
    return index < count ? member : NULL;
}

bool switch_listens(const struct l4_switch *l4, const struct endpoint *local, int device)
{
    bool listens = false;

    SWITCH_FOREACH (member, l4, local->port) {
        if (!covers(&member->local.address, member->v6_only, &local->address) ||
            (member->device && member->device != device))
            continue;
        if (member->has_strangers)
            return false;
        listens = true;
    }
    return listens;
}
