/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule as people write it. docs/rules.md is the reference. */
#pragma once

#include "lib/base/words.h"
#include "poller/shm/policy.h"

enum { RULE_TEXT_SIZE = 768 };

struct rule_spec {
    union key_words value;
    union key_words mask;
    struct port_range ranges[RULE_RANGES];
    uint16_t priority;
    struct rule_actions actions; /* but for `slice` */
    char slice[SLICE_NAME_SIZE];
    uint32_t given; /* a bit for each word */
};

/* One that matches all, and does nothing. */
void rule_spec_init(struct rule_spec *spec);

/* These return 0 or -EINVAL. The second cuts the line up. */
int rule_take_word(struct rule_spec *spec, const struct word *word, struct refusal *refusal);
int rule_read(struct rule_spec *spec, char *line, struct refusal *refusal);

/* Whether its actions go together. */
int rule_check_actions(struct rule_spec *spec, struct refusal *refusal);

/* What rule_read() would make the same of. */
void rule_write(const struct rule_spec *spec, char text[RULE_TEXT_SIZE]);
