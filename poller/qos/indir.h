/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Steering by TEID or by inner flow, within an SO_REUSEPORT group. As in RSS, a flow hashes to a
 * bucket of an indirection table, and each bucket names a member. Each engine has its own table.
 *
 * When buckets move, each member that has lost one gets a fence: the position of the end of its RX
 * ring. The moved buckets' packets are held until all those members have read up to their fence,
 * and have called again. That keeps each flow in order.
 */
#pragma once

#include "poller/shm/engine.h"

enum {
    MAX_INDIRS = 16,
    INDIR_BUCKET_BITS = 12,
    INDIR_BUCKETS = 1 << INDIR_BUCKET_BITS,
    INDIR_NO_BUCKET = UINT16_MAX, /* in a tag */
};

/* The classifier has one for each socket, since a socket is in at most one table. */
struct indir_member {
    LIST_ENTRY(indir_member) link;
    struct sock *sock; /* NULL in an unused one */
    uint64_t fence;    /* a count of datagrams; zero once the member is past it */
    struct packet_list held;
    struct rte_mbuf *insert_after; /* only within hold_moving() */
    uint64_t load;                 /* only within balance.c */
    bool needs_fence;              /* it has lost buckets */
};

struct indir {
    int by; /* UDPDK_STEER_...; zero in an unused one */
    int device;
    unsigned place;       /* the group's slot in the L4 switch */
    bool is_moving;       /* some member has yet to pass its fence */
    bool needs_rebalance; /* a new member has no buckets yet */
    unsigned held;        /* buffers */
    uint32_t packets;     /* since the buckets' loads were reset */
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
void indir_check_load(struct engine *engine, struct indir *indir);

/* After a death. A move that was under way is begun again, with a fence for every member. */
void indir_repair(struct engine *engine, struct indir *indir);

/* ---- For indir_members.c. ---- */

void indir_add(struct engine *engine, struct indir *indir, struct sock *sock);

/* Moves a member's buckets and held packets to the others; with `is_closing`, its RX ring too. */
void indir_remove(struct engine *engine, struct indir *indir, struct sock *sock, bool is_closing);

/* Assigns the buckets of a new table, after its members have been added. */
void indir_begin(struct engine *engine, struct indir *indir);

/* ---- Under engine_lock(): indir_members.c. ---- */

/* Checks that a socket may ask for this steering. Returns 0, -EBUSY or -ENOBUFS. */
int indirs_admit(const struct shared *shared, const struct sock *sock, int by);

/*
 * Updates the tables after a change to the sockets in a slot of the L4 switch, or to their options.
 */
void indirs_follow_port(struct shared *shared, unsigned place);

/* Removes a closing member, and moves its unread datagrams to the others. */
void indirs_remove_sock(struct shared *shared, struct sock *sock);
