/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The writer's side of poller/shm/rules.h. Changes are staged, and the engines see them all at
 * once or never. One thread at a time.
 */
#pragma once

#include "lib/qos/rule_text.h"
#include "poller/shm/shared.h"

/* Rules that differ only in their port ranges and priority are compared one by one. */
enum { MAX_ALIKE_RULES = 256 };

void store_start(struct shared *shared);

/* Once no engine runs. */
void store_stop(void);

/* In place of the rule with that match and priority. Returns its id, or a negative errno. */
int store_add(const struct rule_spec *spec, struct refusal *refusal);

/* These return how many rules go. The last takes every rule if `slice` is negative. */
int store_remove(const struct rule_spec *spec);
int store_remove_id(uint32_t id);
int store_remove_all(int slice);

/* False if the instance has failed. */
bool store_commit(void);
void store_roll_back(void);

/* The rest are about what is committed. */

unsigned store_count(void);
unsigned store_slice_users(unsigned slice);

/* The rule with the lowest id from `id` on, or NULL. */
const struct rule *store_next(uint32_t id);

/* All but the slice's name. */
void store_describe(const struct rule *rule, struct rule_spec *spec);
