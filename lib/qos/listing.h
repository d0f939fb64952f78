/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules and slices as JSON. With the policy's lock held. docs/rules.md has the fields. */
#pragma once

#include "poller/shm/shared.h"

#include <jansson.h>

/* Returns whether an XDP program applies it. */
bool listing_count(const struct rule *rule, uint64_t *packets, uint64_t *bytes);

/* `next` is where the next page starts, or null. */
json_t *listing_of_rules(uint32_t from);
json_t *listing_of_slices(const struct shared *shared);
