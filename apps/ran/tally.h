/* SPDX-License-Identifier: BSD-3-Clause */
/* The counters of a period of time, and printing them. */
#pragma once

#include "apps/common/histogram.h"
#include "apps/ran/plan.h"
#include "apps/ran/probe.h"

enum delay { DELAY_ROUND_TRIP, DELAY_ESTABLISHMENT, DELAY_MODIFICATION, DELAY_DELETION, DELAYS };

struct tally {
    uint64_t number; /* of an interval */
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t sessions; /* at its end */

    uint64_t sent; /* a packet counts in the period in which it, or its request, was sent */
    struct seen seen;
    uint64_t asked;
    uint64_t received;
    uint64_t received_bytes;
    uint64_t reordered;
    uint64_t strays; /* in the wrong tunnel, or not ours */

    uint64_t repeats; /* of PFCP requests */
    uint64_t failures;
    struct histogram delays[DELAYS];
};

/* Where events are counted. */
struct tallies {
    struct tally *current;
    struct tally *previous; /* while its packets may still come; else NULL */
    struct tally *total;    /* has each interval once it is over, and the packets that came too late
                               for theirs */
};

/* Empties the tally, and sets its start. */
void tally_begin(struct tally *tally, uint64_t from_ns);

/* Adds the second tally's counts and delays to `into`. */
void tally_merge(struct tally *into, const struct tally *part);

/* `started_at` is the time that counts as zero. */
void tally_print(const struct tally *tally, const char *type, uint64_t started_at,
                 enum format format);
