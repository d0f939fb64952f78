/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files behind host.h share: this process's copy of the owner's view. */
#pragma once

#include "lib/host/view.h"

extern struct host {
    struct shared *shared;
    struct host_view *view;
    struct netlink *queries;
    uint64_t namespace;
    struct answer *answers;
    uint32_t *recorded; /* by host_key_slot(): the flows that the owner has heard of this epoch */
    uint32_t links_generation;
    uint32_t policy_generation;
    struct link_view links;
    struct policy_view *policy;
} host;

/* The first also brings the copy up to date. All that follows needs the lock. */
void host_lock(void);
void host_unlock(void);

/* Why the kernel must carry the flow, or NULL. `table` is a port, or REPORT_LOOPBACK. */
const char *verdict_on_flow(unsigned table, struct endpoint local, struct endpoint peer);

/* The same, if it holds for every peer. */
const char *verdict_on_socket(unsigned port, struct endpoint local);

/* Tells the owner that a flow is ours. */
void verdict_record_flow(unsigned port, struct endpoint local, struct endpoint peer, bool is_sent);

static inline int shared_interface(const struct shared *shared, int index)
{
    int slot = interface_by_index(&shared->interfaces, index);

    return slot >= 0 && shared->interfaces.entries[slot].is_shared ? slot : -ENODEV;
}

static inline unsigned port_of(const struct route *route)
{
    return host.shared->interfaces.entries[route->interface].port;
}
