/* SPDX-License-Identifier: BSD-3-Clause */
/* The changes behind <udpdk/policy.h> and udpdk-ctl. Any thread of the owner may call these. */
#pragma once

#include "poller/engine/policy.h"

#include <jansson.h>

enum policy_command {
    POLICY_RULE_ADD,
    POLICY_RULE_DEL,
    POLICY_RULE_LOAD,
    POLICY_RULE_REPLACE,
    POLICY_SLICE_ADD,
    POLICY_SLICE_DEL,
    POLICY_INTENT,
    POLICY_OVERFLOW,
    POLICY_COMMANDS,
};

enum { POLICY_MAX_BYTES = 64 << 20 };

/* Takes text as any editor saves it. Returns what <udpdk/policy.h> says, or a negative errno. */
int policy_run(enum policy_command command, const void *bytes, size_t size,
               struct problem *problem);

/* 0 or -ENOENT. */
int policy_rule_counters(uint32_t id, uint64_t *packets, uint64_t *bytes);

/* For the control socket: a page of rules, whose `next` is the next page's id or null; all slices.
 */
json_t *policy_list_rules(uint32_t from);
json_t *policy_list_slices(void);
