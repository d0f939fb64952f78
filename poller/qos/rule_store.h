/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The writer's side of poller/shm/rules.h. Changes are staged here, and policy_commit() makes them
 * take effect at once. One thread at a time.
 */
#pragma once

#include "poller/base/log.h"
#include "poller/shm/policy.h"

struct shared;

/* Rules that differ only in their port ranges and priority are compared one by one. */
enum { MAX_ALIKE_RULES = 256 };

struct rule_spec {
    union key_words value;
    union key_words mask;
    struct port_range ranges[RULE_RANGES];
    uint16_t priority;
    struct rule_actions actions;
    bool is_held; /* by its slice's holder: it replaces no rule, and goes only with that slice */
    /* These two are for its text alone. */
    char slice[SLICE_NAME_SIZE];
    uint32_t given; /* a bit for each word */
};

struct rule_info {
    struct rule_spec spec;
    uint64_t packets;
    uint64_t bytes;
    bool is_in_xdp;
    bool is_in_nic;
};

/* ---- Staging. ---- */

/* Replaces the rule with that match and priority. Returns its id, or a negative errno. */
int rule_store_add(const struct rule_spec *spec, struct problem *problem);

/* These return how many rules they remove. Only the last removes held ones. */
int rule_store_remove(const struct rule_spec *spec);
int rule_store_remove_id(uint32_t id);
int rule_store_remove_all(void);
int rule_store_remove_slice(unsigned slice);

/* ---- Reading what is committed. ---- */

unsigned rule_store_count(void);
unsigned rule_store_slice_users(unsigned slice);

/* Describes the rule with the lowest id from `id` on. Returns its id, or -ENOENT. */
int rule_store_next(uint32_t id, struct rule_info *info);

/* ---- For poller/engine/policy.c, which waits for the engines between these steps. ---- */

void rule_store_start(struct shared *shared);
void rule_store_stop(void);
bool rule_store_has_staged(void);

/* Starts the next generation. An engine may still be in a look-up of the last. */
void rule_store_publish(void);

/* Under engine_lock(): tells the engines of the table, and which directions have rules. */
void rule_store_export(struct policy *policy);

/* Once no engine uses the last generation: updates the XDP programs. */
void rule_store_finish_commit(void);

/* Undoes the staged change, in place of those three. */
void rule_store_revert(void);

/* Unlinks the deleted rules, and returns how many. An engine may read them until it unlocks. */
unsigned rule_store_unlink_dead(void);
void rule_store_reclaim(void);
