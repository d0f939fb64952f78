/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Adaptive spinning: whether a thread that must wait spins first, or sleeps at once.
 *
 * A spin that ends its wait earns credit, and one that does not costs more. Without credit the
 * thread sleeps at once. It tries a spin again after a pause, if its last wait was short; the pause
 * doubles while such tries fail, as they do when the peer needs this very core.
 *
 * A real-time thread keeps all others off its core while it spins, and would do so for good under
 * steady traffic. So after a long spin it rests from those for several times as long.
 *
 * A `spin_us` above the default says that the core is there to be spent, and is always spun.
 */
#pragma once

#include "poller/base/clock.h"

#include <rte_branch_prediction.h>

enum {
    DEFAULT_SPIN_US = 200,
    /* The credit is this many won spins at most, and a lost one costs SPIN_LOSS of them. */
    SPIN_CREDIT = 16,
    SPIN_LOSS = 4,
    /* What sleeping adds to a wait, here and at the peer. */
    SPIN_WAKE_UP_US = 200,
    /* A spin that overruns by this much has lost its core to another thread. */
    SPIN_PREEMPTED_US = 500,
    SPIN_PAUSE_MIN_US = 500,
    SPIN_PAUSE_MAX_US = 128000,
    /* Running out of credit this soon after a pause doubles the next. It covers a time slice. */
    SPIN_RELAPSE_US = 16000,
    /* A real-time thread may always spin this long: a sleep and a wake-up cost about as much. */
    SPIN_SHORT_US = 20,
    SPIN_REST_FACTOR = 9,
};

/* One thread's. All zero is a full credit. */
struct spin_policy {
    uint64_t paused_until;
    uint64_t rests_until;
    uint32_t pause_us;
    uint8_t debt; /* SPIN_CREDIT less the credit */
    bool last_wait_was_long;
};

/* How long a wait that begins `now` should spin. */
static inline uint32_t spin_budget_us(const struct spin_policy *policy, uint32_t spin_us,
                                      uint64_t now)
{
    if (unlikely(now < policy->rests_until) && spin_us <= DEFAULT_SPIN_US)
        spin_us = RTE_MIN(spin_us, (uint32_t)SPIN_SHORT_US);
    if (likely(policy->debt < SPIN_CREDIT) || spin_us > DEFAULT_SPIN_US)
        return spin_us;
    return policy->last_wait_was_long || now < policy->paused_until ? 0 : spin_us;
}

static inline void spin_pause(struct spin_policy *policy, uint64_t now)
{
    bool is_relapse = within_us(now, policy->paused_until, SPIN_RELAPSE_US);

    policy->debt = SPIN_CREDIT;
    policy->pause_us = is_relapse ? RTE_MIN(2 * policy->pause_us, (uint32_t)SPIN_PAUSE_MAX_US) : 0;
    policy->pause_us = RTE_MAX(policy->pause_us, (uint32_t)SPIN_PAUSE_MIN_US);
    policy->paused_until = now + ticks_from_us(policy->pause_us);
}

/* A spin that began at `start` with a budget has ended, and with it the wait if `is_won`. */
static inline void spin_record(struct spin_policy *policy, uint32_t budget_us, bool is_won,
                               uint64_t start, uint64_t now)
{
    bool was_preempted = !within_us(now, start, budget_us + SPIN_PREEMPTED_US);

    if (likely(is_won && !was_preempted))
        policy->debt -= policy->debt > 0;
    else if (!was_preempted && policy->debt + SPIN_LOSS < SPIN_CREDIT)
        policy->debt += SPIN_LOSS;
    else
        spin_pause(policy, now);
}

/* For a real-time thread, after spin_record(). */
static inline void spin_rest(struct spin_policy *policy, uint32_t budget_us, uint64_t start,
                             uint64_t now)
{
    if (budget_us > SPIN_SHORT_US && !within_us(now, start, SPIN_SHORT_US))
        policy->rests_until =
            now + SPIN_REST_FACTOR * RTE_MIN(now - start, ticks_from_us(budget_us));
}

/* A wait that began at `start` has ended, and no spin has ended it. */
static inline void spin_record_wait(struct spin_policy *policy, uint32_t spin_us, uint64_t start,
                                    uint64_t now)
{
    policy->last_wait_was_long = !within_us(now, start, spin_us + SPIN_WAKE_UP_US);
}
