/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour cache: next hops' MAC addresses, their ageing, and the frames that wait for one. */
#pragma once

#include "poller/shm/packet.h"

struct engine;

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
    struct rte_hash *index;         /* a key's position in it is its index in `entries` */
    struct neighbour *last_used[2]; /* on a port, and on an overlay */
    unsigned high_water;            /* no entry from here on has ever been used */
    unsigned held;
    uint32_t seed;
    struct neighbour nobody; /* never in use */
    struct neighbour entries[MAX_NEIGHBOURS];
};

int neighbour_table_init(struct neighbour_table *table, unsigned id);
void neighbour_table_release(struct neighbour_table *table);

/* The entry to send through, which may be unresolved. Asks as needed. NULL: table full. */
struct neighbour *neighbour_use(struct engine *engine, uint8_t interface,
                                const struct ip_address *address);

/* For our own ICMP: a flood from forged sources must leave the sockets room to wait. */
bool neighbour_admits_reply(struct engine *engine, uint8_t interface,
                            const struct ip_address *address);

/* Of an unresolved one: it has only just been asked for the first time. */
bool neighbour_may_answer(const struct engine *engine, const struct neighbour *neighbour);

enum hold_verdict { HOLD_NOW, HOLD_LATER, HOLD_NEVER };

/* Whether an unresolved neighbour has room for one more datagram. */
enum hold_verdict neighbour_may_hold(const struct engine *engine,
                                     const struct neighbour *neighbour);

void neighbour_hold(struct engine *engine, struct neighbour *neighbour, struct rte_mbuf *frame);

enum learning {
    LEARN_CONFIRM, /* a known neighbour, unless that has another MAC address */
    LEARN_UPDATE,  /* a known neighbour */
    LEARN_ADD,
};

/* Records an answer in every engine, and sends what waited for it. False if this one has not. */
bool neighbour_learn(struct engine *engine, uint8_t interface, const struct ip_address *address,
                     const struct mac_address *mac, enum learning how);

/* The same for this engine alone. */
struct neighbour_news {
    struct neighbour_key key;
    struct mac_address mac;
    enum learning how;
};

bool neighbour_take_news(struct engine *engine, const struct neighbour_news *news);

/* Consumes a frame that has waited in vain, and tells its socket. For the first engine. */
void neighbour_report_silence(struct engine *engine, struct rte_mbuf *frame);

void neighbour_run_timers(struct engine *engine);

/* Somebody else may be at the other end now: asks again for all who were known or wanted. */
void neighbour_link_came_up(struct engine *engine, uint8_t interface);
