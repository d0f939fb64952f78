/* SPDX-License-Identifier: BSD-3-Clause */
/* What lies under the overlay interfaces. Fixed while an instance runs, but for the FDB. */
#pragma once

#include "poller/shm/route.h"
#include "poller/shm/switch.h"

enum {
    MAX_REMOTES = 8, /* of one tunnel */
    MAX_FDB_ENTRIES = 1024,
    FDB_LIFETIME_MS = 300000, /* Linux's default */
};

/* The far end of a tunnel. */
struct remote {
    struct ip_address address;
    struct route route;
};

struct tunnel {
    uint32_t vni;
    uint16_t udp_port; /* network byte order */
    uint8_t interface;
    bool is_barred; /* by the host's policy; changes under engine_lock() */
    uint32_t ports; /* a bit for each that leads to a remote */
    unsigned remote_count;
    struct remote remotes[MAX_REMOTES];
    struct binding binding; /* keeps the UDP port, if no earlier tunnel has the same */
};

struct tunnel_table {
    unsigned count;
    struct tunnel entries[MAX_OVERLAYS];
};

/* Behind which remote a MAC address was last heard. */
struct fdb_entry {
    struct mac_address mac;
    uint8_t interface;
    uint64_t heard_at; /* zero in an unused entry */
    struct remote remote;
};
