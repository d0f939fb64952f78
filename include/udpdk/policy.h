/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rules, slices and overflow, in the words that udpdk-ctl takes. docs/rules.md has those.
 *
 * Each call is one change, made whole or not at all, and has taken effect when it returns. Traffic
 * goes on meanwhile. On failure a call returns -1, sets errno, and leaves a message for
 * udpdk_policy_error(). EINVAL: the text is wrong. ENOENT: there is no such rule or slice. ENOSPC:
 * a limit is reached. ENETDOWN: udpdk is not running. EOPNOTSUPP: this process has joined another's
 * instance. None is safe in a signal handler.
 */
#ifndef UDPDK_POLICY_H
#define UDPDK_POLICY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** For udpdk_rule_load(): all other rules go. */
#define UDPDK_RULES_REPLACE 1

#pragma GCC visibility push(default)

/**
 * Adds a rule such as "teid=7 slice=urllc", in place of one with the same match and priority.
 * Returns its id, which is above zero, and is used again once the rule has gone.
 */
int udpdk_rule_add(const char *rule);

/** Takes a rule's text, its id in decimal, or "all". Returns how many have gone. */
int udpdk_rule_del(const char *rule);

/** Takes the contents of a file with a rule on each line. Returns how many it has. */
int udpdk_rule_load(const void *contents, size_t size, int flags);

/** What a rule has matched. Returns 0. */
int udpdk_rule_counters(int id, uint64_t *packets, uint64_t *bytes);

/** Adds or changes a slice, such as "urllc priority=7 guaranteed=10M max=100M". Returns 0. */
int udpdk_slice_add(const char *slice);

/** Returns 0. EBUSY: a rule names it. */
int udpdk_slice_del(const char *name);

/** Takes the contents of an intent's JSON file. Returns how many flows it has added or removed. */
int udpdk_intent(const void *contents, size_t size);

/** Takes the addresses of the nodes that get the overflow; "" for none. Returns how many. */
int udpdk_overflow_set(const char *nodes);

/** Why this thread's last failed call has failed, with the line and the field. */
const char *udpdk_policy_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
