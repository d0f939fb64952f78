/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule as people write it. docs/rules.md is the reference. */
#pragma once

#include "lib/qos/words.h"
#include "poller/engine/policy.h"

enum { RULE_TEXT_SIZE = 768 };

/* One that matches all, and does nothing. */
void rule_spec_init(struct rule_spec *spec);

/* These return 0 or -EINVAL. The second cuts the line up. */
word_taker rule_take_word;
int rule_read(struct rule_spec *spec, char *line, struct problem *problem);

/* 0, or -EINVAL if it has no action, or actions that exclude each other. */
int rule_check_actions(struct rule_spec *spec, struct problem *problem);

/* Writes a text that rule_read() reads as the same rule. */
void rule_write(const struct rule_spec *spec, char text[RULE_TEXT_SIZE]);
