/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flows of one family on one interface, and which of them the host's policy may touch: drop,
 * rewrite, mark, log or delay. The kernel must carry those.
 */
#pragma once

#include "lib/monitor/flows.h"

#include <net/if.h>

struct touch {
    struct box box;
    const char *reason; /* NULL: the kernel takes no datagram from such a peer */
    bool is_outbound;
};

struct touches LIST_OF(struct touch);

struct scope {
    int family; /* AF_INET or AF_INET6 */
    unsigned index;
    char name[IF_NAMESIZE];
    bool is_loopback;
    bool is_raw; /* of any protocol, and not only UDP */
    struct ranges addresses;
    struct ranges not_routed_here; /* peers; see reverse_path_apply() */

    struct touches touches;
};

static inline unsigned scope_address_bits(const struct scope *scope)
{
    return scope->family == AF_INET ? 32 : 128;
}

/* Records that the policy may touch these flows. Once there are many boxes, new ones are widened.
 */
void scope_touch(struct scope *scope, struct box box, bool is_outbound, const char *reason);

/* The same for all of its flows, in both directions. */
void scope_touch_all(struct scope *scope, const char *reason);
