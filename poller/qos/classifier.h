/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stage between UDP and the sockets, in both directions: it finds a datagram's flow key,
 * applies the rules, picks the socket of a group, and has it wait in its slice. An engine has none
 * until something is configured. All of these need the engine's lock.
 */
#pragma once

#include "poller/engine/engine.h"
#include "poller/qos/indir.h"
#include "poller/qos/sched_queue.h"

struct lane_counters {
    uint64_t packets; /* these two have gone on */
    uint64_t bytes;
    uint64_t dropped;
    uint64_t overflowed;
};

struct sorter {
    uint64_t busy_outlets;              /* a bit for each that has packets */
    uint32_t busy_spreads;              /* a bit for each that is moving flows */
    bool needs_poller;                  /* something waits that no caller is sure to come for */
    struct outlet outlets[MAX_OUTLETS]; /* the ports' first */
    struct spread spreads[MAX_SPREADS];
    struct spread_member members[MAX_SOCKETS]; /* in the order of the channels */
    struct lane_counters counters[MAX_SLICES][DIRECTIONS][LANES];
};

/* Under engine_lock(), after a change of the policy: turns the stage on or off in every engine. */
void sorters_follow_policy(struct shared *shared);

/* Consumes a bare payload that the L4 switch has found `channel` for. */
void sort_input(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf);

/* For a datagram that has its UDP header and no socket. True if a rule has dropped it. */
bool sort_stray(struct engine *engine, struct rte_mbuf *mbuf);

/* As output_datagram(). */
bool sort_output(struct engine *engine, struct rte_mbuf *mbuf);

/* For UDPDK_PUSH_OUT: the same for what that has just refused, at the cost of another packet. */
bool sort_pushing_out(struct engine *engine, struct rte_mbuf *mbuf);

/* Passes on what may go now. */
void sorter_serve(struct engine *engine);
void sorter_run_timers(struct engine *engine);

/* Under engine_lock(), for a socket that is being closed and is still bound. */
void sorters_forget_channel(struct shared *shared, struct channel *channel);
