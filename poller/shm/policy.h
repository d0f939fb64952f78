/* SPDX-License-Identifier: BSD-3-Clause */
/* What the engines share of rules, slices and overflow. poller/engine/policy.c changes it. */
#pragma once

#include "poller/base/limits.h"
#include "poller/shm/route.h"
#include "poller/shm/rules.h"
#include "poller/shm/scheduler.h"

enum { MAX_OVERFLOW_NODES = 8 };

struct overflow_nodes {
    unsigned count;
    struct overflow_node {
        struct ip_address address;
        struct route route;
    } entries[MAX_OVERFLOW_NODES];
};

/* Under engine_lock(), but for what is behind `rules`. */
struct policy {
    struct rule_table *rules; /* NULL until the first */
    bool has_rules[DIRECTIONS];
    bool has_slices; /* beside the default one */
    unsigned indir_count;
    struct pace port_paces[MAX_PORTS];
    struct overflow_nodes overflow[FAMILY_COUNT];
    struct slice slices[MAX_SLICES];
};

static inline bool policy_has_overflow(const struct policy *policy)
{
    return policy->overflow[FAMILY_IPV4].count + policy->overflow[FAMILY_IPV6].count > 0;
}
