/* SPDX-License-Identifier: BSD-3-Clause */
/* An intent: a JSON document that creates or removes a slice with its flows. See docs/rules.md. */
#pragma once

#include "poller/base/log.h"

/* Returns how many flows it adds or removes, or a negative errno. The caller commits the rules. */
int intent_apply(char *text, struct problem *problem);

/* For one that is loaded with a whole policy: only adds, and returns its slice's index. */
int intent_create(char *text, struct problem *problem);
