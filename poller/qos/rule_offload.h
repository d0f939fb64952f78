/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Having the XDP program of each xdp: port drop what an exact rule drops. The engine keeps the rule
 * too, so nothing depends on this having worked.
 */
#pragma once

#include "poller/shm/shared.h"

void offload_start(struct shared *shared);

/* Before a rule takes effect: the program must not drop what that would save. */
void offload_yield_to(const struct rule *rule);

void offload_add(const struct rule *rule, const union key_words *mask);
void offload_remove(const struct rule *rule, const union key_words *mask);

/* Adds what the programs have counted for it. Returns whether any of them applies it. */
bool offload_count(const struct rule *rule, const union key_words *mask, uint64_t *packets,
                   uint64_t *bytes);
