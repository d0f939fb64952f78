/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Changing and reading the engines' rules, slices and overflow nodes, from the owner's process.
 * One thread at a time, except for classifiers_provide().
 *
 * Those that return an int give 0, -ENOMEM, or -ENETDOWN if the instance has failed.
 */
#pragma once

#include "poller/qos/rule_store.h"
#include "poller/shm/holder.h"

struct slice_spec {
    char name[SLICE_NAME_SIZE]; /* empty while its index is unused */
    uint32_t priority;
    uint64_t guaranteed; /* bits a second; zero for none */
    uint64_t max;
    unsigned given;  /* a bit for each word that was written; zero unless it is configured */
    unsigned holder; /* the process whose end removes it, or HOLDER_NONE */
};

struct lane_totals {
    uint64_t packets;
    uint64_t bytes;
    uint64_t dropped;
    uint64_t overflowed;
    uint64_t waiting;
};

/* Once the ports are open. `port_rates` are in bits a second. */
int policy_start(struct shared *shared, bool poller_is_process,
                 const uint64_t port_rates[MAX_PORTS]);

/* Once no engine runs. */
void policy_stop(void);

/* Gives each engine its classifier, unless it has it. */
int classifiers_provide(struct shared *shared);

/* Makes all that was staged in the rule store take effect at once, or discards it. */
int policy_commit(void);
void policy_roll_back(void);

/* A `spec` without a name frees the index, or resets the default slice, whose index is 0. */
int policy_set_slice(unsigned index, const struct slice_spec *spec);
const struct slice_spec *policy_slice(unsigned index);

/* Adds the slice's counters in all engines to `totals`. */
void policy_count_slice(unsigned index, struct lane_totals totals[DIRECTIONS][LANES]);

/* Finds a node's route. -EINVAL unless it is another host, behind an interface of udpdk's own. */
int policy_route_overflow_node(struct overflow_node *node);

int policy_set_overflow(const struct overflow_nodes nodes[FAMILY_COUNT]);
const struct overflow_nodes *policy_overflow(enum ip_family family);
