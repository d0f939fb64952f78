/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The QoS stage, in both directions. It extracts a datagram's flow key, applies the rules, steers
 * the datagram to a socket of its group, and puts it in a scheduler queue. An engine has no
 * classifier until something is configured. All of these need the engine's lock.
 */
#pragma once

#include "poller/qos/indir.h"
#include "poller/qos/sched_queue.h"
#include "poller/shm/engine.h"

struct lane_counters {
    uint64_t packets; /* these two count what has left a scheduler queue */
    uint64_t bytes;
    uint64_t dropped;
    uint64_t overflowed;
};

struct classifier {
    uint64_t busy_sched_queues; /* a bit for each that has packets */
    uint32_t busy_indirs;       /* a bit for each that is moving flows */
    bool needs_poller;          /* packets are queued that no caller is sure to dequeue */
    struct sched_queue sched_queues[MAX_SCHED_QUEUES]; /* the ports' first */
    struct indir indirs[MAX_INDIRS];
    struct indir_member members[MAX_SOCKETS]; /* indexed like the socks */
    struct lane_counters counters[MAX_SLICES][DIRECTIONS][LANES];
};

/* Under engine_lock(), after a change of the policy: turns the stage on or off in every engine. */
void classifiers_follow_policy(struct shared *shared);

/* Consumes a bare payload that the L4 switch has found `sock` for. */
void classify_input(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* Whether a rule drops a datagram that has its UDP header. Tags and counts it, but frees nothing.
 */
bool classifier_drops(struct engine *engine, struct rte_mbuf *mbuf, enum direction direction);

/* As ip_output(). With `pushes_out`, a full queue evicts another packet rather than refuse this. */
int classify_output(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out);

/* Dequeues all that may go now, to the sockets and the ports. */
void classifier_serve(struct engine *engine);
void classifier_run_timers(struct engine *engine);

/* After a death in the stage. Queued packets are kept. */
void classifier_repair(struct engine *engine);

/* Under engine_lock(), for a socket that is being closed and is still bound. */
void classifiers_forget_sock(struct shared *shared, struct sock *sock);
