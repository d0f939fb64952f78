/* SPDX-License-Identifier: BSD-3-Clause */
/* An intent: a JSON document that creates or removes a slice with its flows. docs/rules.md has it.
 */
#pragma once

#include "lib/qos/slices.h"

struct intent {
    bool removes;
    int place; /* of the slice, or negative if there is none to remove */
    struct slice_spec slice;
};

/* Stages its rules. Returns how many flows come or go, or a negative errno. */
int intent_stage(struct intent *intent, const char *text, struct refusal *refusal);
