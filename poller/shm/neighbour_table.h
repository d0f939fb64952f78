/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine's neighbour table. poller/net/neighbour.c works on it. */
#pragma once

#include "poller/shm/packet.h"

enum {
    MAX_NEIGHBOURS = 1024,
    /* These three are Linux's defaults. */
    NEIGHBOUR_REACHABLE_MS = 30000,
    NEIGHBOUR_PROBE_INTERVAL_MS = 1000,
    NEIGHBOUR_PROBES = 3,
    /* An entry that is neither used nor confirmed for this long is forgotten. */
    NEIGHBOUR_FORGET_MS = 60000,
    /* Frames that may wait for one neighbour, and for all. A datagram waits whole or not at all. */
    NEIGHBOUR_MAX_HELD = 256,
    NEIGHBOURS_MAX_HELD = 1024,
    NEIGHBOURS_MAX_HELD_REPLIES = 256,
    /* How long a sender is held back, when those are full, before its datagrams are dropped. */
    NEIGHBOUR_PATIENCE_MS = 250,
};

struct neighbour_key {
    struct ip_address address;
    uint64_t interface;
};

struct neighbour {
    struct neighbour_key key;
    struct neighbour *next; /* in its bucket */
    struct mac_address mac;
    bool in_use;
    bool resolved;
    bool was_silent; /* has let a whole round of probes go unanswered */
    uint8_t probes;  /* sent since it last answered */
    uint64_t confirmed_at;
    uint64_t probed_at;
    uint64_t used_at;
    struct packet_list held; /* complete frames, but for their destination */
};

struct neighbour_table {
    struct neighbour *last_used[2]; /* on a port, and on an overlay */
    unsigned high_water;            /* no entry from here on has ever been used */
    unsigned first_free;            /* all before it are in use */
    unsigned held;
    uint32_t seed;
    struct neighbour nobody; /* never in use */
    struct neighbour *buckets[MAX_NEIGHBOURS];
    struct neighbour entries[MAX_NEIGHBOURS];
};
