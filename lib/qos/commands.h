/* SPDX-License-Identifier: BSD-3-Clause */
/* The changes behind <udpdk/policy.h> and udpdk-ctl. Any thread of the owner may call these. */
#pragma once

#include "lib/config/config.h"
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

/* Takes text as any editor saves it. The caller frees `*text`. Returns 0 or a negative errno. */
int policy_decode(const void *bytes, size_t size, char **text, struct problem *problem);

/* Decodes and applies it. Returns what <udpdk/policy.h> says, or a negative errno. */
int policy_run(enum policy_command command, const void *bytes, size_t size,
               struct problem *problem);

/* The same for an intent whose slice lasts until policy_release() is called for `holder`. */
int policy_hold(const void *bytes, size_t size, unsigned holder, struct problem *problem);
void policy_release(unsigned holder);

struct policy_text {
    enum policy_file_kind kind;
    char *bytes;
    size_t size;
};

/*
 * Makes these the only slices and rules, beside the held ones. Returns how many rules, or sets
 * `*blamed` to a text's index.
 */
int policy_replace_all(const struct policy_text *texts, unsigned count, unsigned *blamed,
                       struct problem *problem);

/* Between these, nothing changes the slices and rules. */
void policy_lock(void);
void policy_unlock(void);

/* 0 or -ENOENT. */
int policy_rule_counters(uint32_t id, uint64_t *packets, uint64_t *bytes);

/* For the control socket: a page of rules, whose `next` is the next page's id or null; all slices.
 */
json_t *policy_list_rules(uint32_t from);
json_t *policy_list_slices(void);
