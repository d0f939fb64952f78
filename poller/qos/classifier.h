/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stage between UDP and the sockets, in both directions: it finds a datagram's flow key,
 * applies the rules, picks the socket of a group, and has it wait in its slice. An engine has none
 * until something is configured. All of these need the engine's lock.
 */
#pragma once

#include "poller/qos/indir.h"
#include "poller/qos/sched_queue.h"
#include "poller/shm/engine.h"

struct lane_counters {
    uint64_t packets; /* these two have gone on */
    uint64_t bytes;
    uint64_t dropped;
    uint64_t overflowed;
};

struct classifier {
    uint64_t busy_sched_queues; /* a bit for each that has packets */
    uint32_t busy_indirs;       /* a bit for each that is moving flows */
    bool needs_poller;          /* something waits that no caller is sure to come for */
    struct sched_queue sched_queues[MAX_SCHED_QUEUES]; /* the ports' first */
    struct indir indirs[MAX_INDIRS];
    struct indir_member members[MAX_SOCKETS]; /* in the order of the socks */
    struct lane_counters counters[MAX_SLICES][DIRECTIONS][LANES];
};

/* Under engine_lock(), after a change of the policy: turns the stage on or off in every engine. */
void classifiers_follow_policy(struct shared *shared);

/* Consumes a bare payload that the L4 switch has found `sock` for. */
void classify_input(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* For a datagram that has its UDP header and no socket. True if a rule has dropped it. */
bool classify_stray(struct engine *engine, struct rte_mbuf *mbuf);

/* As ip_output(). With `pushes_out`, a full slice drops another packet rather than refuse this. */
int classify_output(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out);

/* Passes on what may go now. */
void classifier_serve(struct engine *engine);
void classifier_run_timers(struct engine *engine);

/* Under engine_lock(), for a socket that is being closed and is still bound. */
void classifiers_forget_sock(struct shared *shared, struct sock *sock);
