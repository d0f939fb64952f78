/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Offloads exact drop rules to the XDP program of each xdp: port. The engine keeps each rule too,
 * so a failed offload only costs speed.
 */
#pragma once

#include "poller/shm/shared.h"

void offload_start(struct shared *shared);

/* Before a rule takes effect: stops the programs from applying drop rules that it outranks. */
void offload_raise_floor(const struct rule *rule);

void offload_add(const struct rule *rule, const union key_words *mask);
void offload_remove(const struct rule *rule, const union key_words *mask);

/* Adds the programs' counters for the rule. Returns whether any program applies it. */
bool offload_count(const struct rule *rule, const union key_words *mask, uint64_t *packets,
                   uint64_t *bytes);
