/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Steering: an SO_REUSEPORT group that spreads by TEID or by inner flow. A flow hashes to a bucket,
 * and a bucket belongs to a member. Each engine has a table of its own.
 *
 * When buckets move, their new packets are held until every member that has lost one has finished
 * with what it had by then: it has taken those, and has come back for more.
 */
#pragma once

#include "poller/shm/engine.h"

enum {
    MAX_INDIRS = 16,
    INDIR_BUCKET_BITS = 12,
    INDIR_BUCKETS = 1 << INDIR_BUCKET_BITS,
    INDIR_NO_BUCKET = UINT16_MAX, /* in a tag */
};

/* The classifier has one for each socket, since a socket is in at most one spread. */
struct indir_member {
    LIST_ENTRY(indir_member) link;
    struct sock *sock; /* NULL in an unused one */
    uint64_t fence;    /* how many had entered its ring; zero once it has passed */
    struct packet_list held;
    struct rte_mbuf *last_put; /* only within hold_first() */
    uint64_t load;             /* only within balance.c */
    bool has_lost;             /* buckets, and has yet to get its fence */
};

struct indir {
    int by; /* UDPDK_STEER_...; zero in an unused one */
    int device;
    unsigned place;    /* in the L4 switch */
    bool is_moving;    /* some member has yet to pass its fence */
    bool is_unsettled; /* a member has come, and has no buckets yet */
    unsigned held;     /* buffers */
    uint32_t packets;  /* since the loads were zero */
    uint64_t moved_at;
    unsigned member_count;
    LIST_HEAD(, indir_member) members;
    struct indir_bucket {
        struct indir_member *member;
        bool is_moving;
        uint32_t load;
    } buckets[INDIR_BUCKETS];
};

/* Consumes a tagged payload that the L4 switch has given to any member. */
void indir_input(struct engine *engine, struct sock *any, struct rte_mbuf *mbuf,
                 const struct flow_key *key);

void indir_serve(struct engine *engine, struct indir *indir);

/* Each timer period: moves buckets if the members' loads are far apart. */
void indir_watch_load(struct engine *engine, struct indir *indir);

/* ---- For indir_members.c. ---- */

void indir_add(struct engine *engine, struct indir *indir, struct sock *sock);

/* Takes a member's buckets from it, and with them what waits for it. With `takes_ring`, that too.
 */
void indir_remove(struct engine *engine, struct indir *indir, struct sock *sock, bool takes_ring);

/* Its members are in place. All its flows may have been anywhere. */
void indir_begin(struct engine *engine, struct indir *indir);

/* ---- Under engine_lock(): indir_members.c. ---- */

/* Whether a socket may ask for this steering: zero, -EBUSY or -ENOBUFS. */
int indirs_admit(const struct shared *shared, const struct sock *sock, int by);

/* Call it when the sockets at a place in the L4 switch have changed, or their options. */
void indirs_follow_port(struct shared *shared, unsigned place);

/* Gives all that a closing member has not read to the others. */
void indirs_hand_on(struct shared *shared, struct sock *sock);
