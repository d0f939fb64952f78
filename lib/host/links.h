/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's side of the xdp: and packet: ports' interfaces. */
#pragma once

#include "lib/host/host.h"

struct links {
    struct kernel_interface {
        const struct device *device; /* NULL unless it is such a port */
        struct mac_address mac;
        unsigned mtu; /* the most that udpdk sends; zero while the port is detached */
        unsigned address_count;
        struct ip_prefix addresses[MAX_HOST_ADDRESSES];
    } entries[MAX_PORTS];
    const struct interface_table *interfaces;
    struct kernel_overlap overlaps[MAX_INTERFACES]; /* by interface */
};

/* Returns how many such ports there are. */
unsigned links_init(struct links *links, const struct shared *shared, const struct device *devices);

/* Reads the interfaces' addresses from the kernel. Keeps the old ones if that fails. */
void links_read(struct links *links);

/* Updates the engines and the XDP programs. Needs engine_lock(). */
void links_apply(const struct links *links, struct shared *shared);

/* Looks among the shared interfaces. Unless it is remote, sets `*slot`, which may be NULL. */
enum destination_kind links_classify(const struct links *links, const struct ip_address *address,
                                     int *slot);

/* Whether the kernel and udpdk have an address in common on the port, other than a link-local one.
 */
bool links_overlap(const struct links *links, unsigned port);
