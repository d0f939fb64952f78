/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Rules, slices and overflow, in the text that udpdk-ctl takes. docs/rules.md has the syntax.
 *
 * Each call makes one atomic change, which has taken effect when it returns. It does not interrupt
 * traffic. On failure a call returns -1, sets errno, and leaves a message for
 * udpdk_policy_error(). EINVAL: the text is wrong. ENOENT: there is no such rule or slice. ENOSPC:
 * a limit is reached. ENETDOWN: udpdk is not running. None is safe in a signal handler.
 */
#ifndef UDPDK_POLICY_H
#define UDPDK_POLICY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** For udpdk_rule_load(): removes all other rules, except those of held slices. */
#define UDPDK_RULES_REPLACE 1

#pragma GCC visibility push(default)

/**
 * Adds a rule such as "teid=7 slice=urllc", in place of one with the same match and priority.
 * Returns its id, which is above zero, and is reused once the rule is deleted.
 */
int udpdk_rule_add(const char *rule);

/** Deletes by a rule's text, its id in decimal, or "all" that are not held. Returns how many it has
 * deleted. */
int udpdk_rule_del(const char *rule);

/** Adds a rule from each line of a file's contents. Returns the number of rules. */
int udpdk_rule_load(const void *contents, size_t size, int flags);

/** Gets the packets and IP bytes that a rule has matched. Returns 0. */
int udpdk_rule_counters(int id, uint64_t *packets, uint64_t *bytes);

/** Adds or changes a slice, such as "urllc priority=7 guaranteed=10M max=100M". Returns 0. */
int udpdk_slice_add(const char *slice);

/** Deletes a slice. Returns 0. EBUSY: a rule names it. */
int udpdk_slice_del(const char *name);

/** Applies an intent's JSON text. Returns how many flows it has added or removed. */
int udpdk_intent(const void *contents, size_t size);

/**
 * The same, for a slice that belongs to the calling process, with its rules. They go when the
 * process ends, nobody else can change them, and they are made again in a daemon's next instance.
 * Between two instances the call returns 0, and what the next one refuses is only logged; if it has
 * too few slices, the oldest come first. A child of fork() inherits none.
 *
 * EBUSY: a slice of that name exists, and this process does not hold it. The other calls give
 * EBUSY for a held slice, also to its holder, and udpdk_rule_del() does not find its rules.
 */
int udpdk_intent_hold(const void *contents, size_t size);

/** Sets the addresses of the overflow nodes; "" for none. Returns how many. */
int udpdk_overflow_set(const char *nodes);

/** The message of this thread's last failed call, with the line and the field. */
const char *udpdk_policy_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
