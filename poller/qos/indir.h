/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Steering: an SO_REUSEPORT group that spreads by TEID or by inner flow. A flow hashes to a bucket,
 * and a bucket belongs to a member. Each engine has a table of its own.
 *
 * When buckets move, their new packets are held until every member that has lost one has finished
 * with what it had by then: it has taken those, and has come back for more.
 */
#pragma once

#include "poller/engine/engine.h"

enum {
    MAX_SPREADS = 16,
    SPREAD_BUCKET_BITS = 12,
    SPREAD_BUCKETS = 1 << SPREAD_BUCKET_BITS,
    SPREAD_NO_BUCKET = UINT16_MAX, /* in a tag */
};

/* The sorter has one for each socket, since a socket is in at most one spread. */
struct spread_member {
    LIST_ENTRY(spread_member) link;
    struct channel *channel; /* NULL in an unused one */
    uint64_t fence;          /* how many had entered its ring; zero once it has passed */
    struct packet_list held;
    struct rte_mbuf *last_put; /* only within hold_first() */
    uint64_t load;             /* only within balance.c */
    bool has_lost;             /* buckets, and has yet to get its fence */
};

struct spread {
    int by; /* UDPDK_STEER_...; zero in an unused one */
    int device;
    unsigned place;    /* in the L4 switch */
    bool is_moving;    /* some member has yet to pass its fence */
    bool is_unsettled; /* a member has come, and has no buckets yet */
    unsigned held;     /* buffers */
    uint32_t packets;  /* since the loads were zero */
    uint64_t moved_at;
    unsigned member_count;
    LIST_HEAD(, spread_member) members;
    struct spread_bucket {
        struct spread_member *member;
        bool is_moving;
        uint32_t load;
    } buckets[SPREAD_BUCKETS];
};

/* Consumes a tagged payload that the L4 switch has given to any member. */
void spread_input(struct engine *engine, struct channel *any, struct rte_mbuf *mbuf,
                  const struct flow_key *key);

void spread_serve(struct engine *engine, struct spread *spread);

/* Each timer period: moves buckets if the members' loads are far apart. */
void spread_watch_load(struct engine *engine, struct spread *spread);

/* ---- For spread_members.c. ---- */

void spread_add(struct engine *engine, struct spread *spread, struct channel *channel);

/* Takes a member's buckets from it, and with them what waits for it. With `takes_ring`, that too.
 */
void spread_remove(struct engine *engine, struct spread *spread, struct channel *channel,
                   bool takes_ring);

/* Its members are in place. All its flows may have been anywhere. */
void spread_begin(struct engine *engine, struct spread *spread);

/* ---- Under engine_lock(): spread_members.c. ---- */

/* Whether a socket may ask for this steering: zero, -EBUSY or -ENOBUFS. */
int spreads_admit(const struct shared *shared, const struct channel *channel, int by);

/* Call it when the sockets at a place in the L4 switch have changed, or their options. */
void spreads_follow_port(struct shared *shared, unsigned place);

/* Gives all that a closing member has not read to the others. */
void spreads_hand_on(struct shared *shared, struct channel *channel);
