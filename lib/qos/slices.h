/* SPDX-License-Identifier: BSD-3-Clause */
/* A slice as people write it, and finding one by its name. docs/rules.md is the reference. */
#pragma once

#include "lib/qos/words.h"
#include "poller/engine/policy.h"

bool slice_name_is_valid(const char *name);

/* These return 0 or -EINVAL. The second follows the last word. The third does both, for a line. */
word_taker slice_take_word;
int slice_check(const struct slice_spec *spec, struct problem *problem);
int slice_read(struct slice_spec *spec, char *line, struct problem *problem);

/* Its index, or -ENOENT. */
int slice_find(const char *name);

/* The same, but -EBUSY if its holder is not `spec`'s. */
int slice_find_to_change(const struct slice_spec *spec, struct problem *problem);

/* The index that it has or would get; or -EBUSY, or -ENOSPC. */
int slice_find_or_unused(const struct slice_spec *spec, struct problem *problem);
