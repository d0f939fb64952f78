/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules and slices as JSON. The caller holds commands.c's lock. docs/rules.md has the fields. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* `next` is where the next page starts, or null. */
json_t *listing_of_rules(uint32_t from);
json_t *listing_of_slices(void);
