/* SPDX-License-Identifier: BSD-3-Clause */
/* The matches and targets of iptables, which both of its back ends store alike. */
#pragma once

#include "lib/monitor/ruleset.h"

struct extension {
    const char *name;
    unsigned revision;
    const void *data; /* at any alignment */
    size_t size;
};

/* Adds its tests. False if it does more than to match, and so touches the packet. */
bool xtables_match(struct ruleset *ruleset, struct tests *tests, const struct extension *match);

/* Ends a rule of the chain. */
void xtables_target(struct ruleset *ruleset, struct chain *chain, struct tests tests,
                    const struct extension *target);
