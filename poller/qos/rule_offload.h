/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Offloads exact drop rules to the XDP program of each xdp: port, and to NICs. The engine keeps
 * each rule too, so a failed offload only costs speed.
 */
#pragma once

#include "poller/qos/rule_store.h"
#include "poller/shm/shared.h"

void offload_start(struct shared *shared);
void offload_stop(void);

/* Before a rule takes effect: stops the devices from applying drop rules that it outranks. */
void offload_raise_floor(const struct rule *rule);

void offload_add(const struct rule *rule, const union key_words *mask);
void offload_remove(const struct rule *rule, const union key_words *mask);

/* Adds the devices' counters for the rule, and tells which apply it. */
void offload_count(const struct rule *rule, const union key_words *mask, struct rule_info *info);
