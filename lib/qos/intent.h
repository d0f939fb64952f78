/* SPDX-License-Identifier: BSD-3-Clause */
/* An intent: a JSON document that creates or removes a slice with its flows. See docs/rules.md. */
#pragma once

#include "poller/engine/policy.h"

/*
 * Returns how many flows it adds or removes, or a negative errno. The caller commits the rules.
 * `holder` is HOLDER_NONE for a slice that outlasts its maker.
 */
int intent_apply(char *text, unsigned holder, struct problem *problem);

/* Reads only its slice, and needs no instance. Returns whether it removes that, or -EINVAL. */
int intent_read_slice(char *text, struct slice_spec *slice, struct problem *problem);

/* For one that is loaded with a whole policy: only adds, and returns its slice's index. */
int intent_create(char *text, struct problem *problem);
