/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files behind host.h share. */
#pragma once

#include "lib/host/links.h"
#include "lib/host/rtnetlink.h"
#include "poller/base/mutex.h"

enum { REMEMBERED = 4096 };

/* An answer of the kernel's. */
struct answer {
    struct host_query query;
    bool is_neighbour; /* the query is for `mac`, not for `route` */
    uint32_t version;  /* of the instance's paths, when it was asked for */
    uint64_t asked_at; /* zero: there was no answer */
    uint64_t used_at;
    struct kernel_route route;
    struct mac_address mac;
};

extern struct host {
    struct shared *shared;
    struct netlink *queries;
    struct netlink *events;
    struct answer *answers;
    uint64_t answer_used_at;
    uint64_t refreshed_at;
    struct fib_rule_ports rule_ports;
    struct links links;
} host;

extern struct mutex host_lock;

/* For the control thread: asks again for the answers in use, so that no sender has to. */
void host_refresh_routes(void);

static inline int shared_interface(int index)
{
    int slot = interface_by_index(&host.shared->interfaces, index);

    return slot >= 0 && host.shared->interfaces.entries[slot].is_shared ? slot : -ENODEV;
}

static inline unsigned port_of(const struct route *route)
{
    return host.shared->interfaces.entries[route->interface].port;
}
