/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Measuring for URRs, and their thresholds and quotas (TS 29.244, clause 5.2.2). Workers count, and
 * raise the session's timer when a report may be due. N4 then decides, while they are paused.
 */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/session.h"

static inline struct usage *usage_of(const struct session *session, const struct rule *urr)
{
    return &session->usages[urr->urr.usage];
}

/* ---- For workers. The two below are only needed if this holds. ---- */

static inline bool usage_needs_review(const struct urr *urr)
{
    return atomic_load_explicit(&urr->bytes[UPLINK], memory_order_relaxed) +
               atomic_load_explicit(&urr->bytes[DOWNLINK], memory_order_relaxed) >=
           atomic_load_explicit(&urr->review_at, memory_order_relaxed);
}

bool usage_is_exhausted(const struct urr *urr, const struct usage *usage);

/* After a packet, whether it was counted or stopped. Returns whether N4 has something to do. */
bool usage_review(struct urr *urr, struct usage *usage, bool is_counted, uint64_t now);

/* ---- For N4. ---- */

/* Brings the duration up to `now`. The others below expect that. */
void usage_advance(struct urr *urr, struct usage *usage, uint64_t now);

/* Since the URR's creation. */
uint64_t usage_amount(const struct urr *urr, const struct usage *usage, enum amount which);

/* The triggers for which a report is due. */
uint32_t usage_triggers(const struct urr *urr, const struct usage *usage, uint64_t now);

/* When time alone will make one due, or NEVER. */
uint64_t usage_next(const struct urr *urr, const struct usage *usage, uint64_t now);

/* Writes the elements of a report, and begins the next measurement. */
void usage_report(struct session *session, struct rule *urr, uint32_t triggers, uint64_t now,
                  struct pfcp_writer *out);
