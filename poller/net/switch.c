/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/switch.h"

#include "poller/hints.h"

#include <errno.h>

/* Linux's default net.ipv4.ip_local_port_range. */
enum { EPHEMERAL_FIRST = 32768, EPHEMERAL_COUNT = 60999 - EPHEMERAL_FIRST + 1 };

static bool may_share(const struct binding *a, const struct binding *b)
{
    return (a->reuse_address && b->reuse_address) || (a->reuse_port && b->reuse_port);
}

static bool conflicts(const struct l4_switch *l4, const struct binding *binding,
                      const struct endpoint *local)
{
    for (const struct binding *group = l4->ports[local->port]; group; group = group->next_address) {
        if (!ip_is_any(&local->address) && !ip_is_any(&group->local.address) &&
            !ip_equal(&local->address, &group->local.address))
            continue;
        for (const struct binding *other = group; other; other = other->older)
            if (!may_share(binding, other))
                return true;
    }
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

/* The link that holds the group for this address, or where one would go: before the wildcard. */
static struct binding **find_link(struct l4_switch *l4, const struct endpoint *local)
{
    struct binding **link = &l4->ports[local->port];

    while (*link && !ip_equal(&(*link)->local.address, &local->address) &&
           !ip_is_any(&(*link)->local.address))
        link = &(*link)->next_address;
    return link;
}

int switch_bind(struct l4_switch *l4, struct binding *binding, const struct endpoint *local,
                uint32_t random)
{
    struct endpoint chosen = *local;

    if (chosen.port == 0)
        chosen.port = free_ephemeral_port(l4, random);
    if (chosen.port == 0 || conflicts(l4, binding, &chosen))
        return -EADDRINUSE;

    struct binding **link = find_link(l4, &chosen);
    bool joins = *link && ip_equal(&(*link)->local.address, &chosen.address);

    binding->local = chosen;
    binding->older = joins ? *link : NULL;
    binding->next_address = joins ? (*link)->next_address : *link;
    *link = binding;
    return 0;
}

void switch_unbind(struct l4_switch *l4, struct binding *binding)
{
    if (binding->local.port == 0)
        return;

    struct binding **link = find_link(l4, &binding->local);

    if (*link != binding) {
        for (struct binding *newer = *link; newer; newer = newer->older)
            if (newer->older == binding)
                newer->older = binding->older;
    } else if (binding->older) {
        binding->older->next_address = binding->next_address;
        *link = binding->older;
    } else {
        *link = binding->next_address;
    }
    binding->local.port = 0;
}

static SLOW_PATH struct binding *pick_by_flow(struct binding *group, uint32_t flow)
{
    uint64_t size = 0;

    for (const struct binding *member = group; member; member = member->older)
        size++;

    /* Fibonacci hashing: the product's top bits depend on all of the flow's. */
    uint64_t skip = (uint32_t)(flow * UINT32_C(0x9e3779b1)) * size >> 32;

    for (; skip > 0 && group->older; skip--)
        group = group->older;
    return group;
}

struct binding *switch_lookup(const struct l4_switch *l4, const struct ip_address *address,
                              uint16_t port, uint32_t flow)
{
    for (struct binding *group = l4->ports[port]; group; group = group->next_address)
        if (ip_is_any(&group->local.address) || ip_equal(&group->local.address, address))
            return group->reuse_port ? pick_by_flow(group, flow) : group;
    return NULL;
}
