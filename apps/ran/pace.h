/* SPDX-License-Identifier: BSD-3-Clause */
/* Paces events at a rate. Times are in nanoseconds. Start from all zeros. */
#pragma once

#include "apps/common/timing.h"

struct pace {
    uint64_t from;
    double gap;  /* zero: never */
    double next; /* after `from` */
};

/* Sets the rate from `now` on. What is overdue by then is not made up for. */
static inline void pace_set(struct pace *pace, double rate, uint64_t now)
{
    double wait = pace->next - (double)(now - pace->from);

    *pace = (struct pace){now, rate > 0 ? NS_PER_SECOND / rate : 0, 0};
    if (wait > 0)
        pace->next = wait < pace->gap ? wait : pace->gap;
}

static inline uint64_t pace_due_count(const struct pace *pace, uint64_t now)
{
    double late = (double)(int64_t)(now - pace->from) - pace->next;

    return pace->gap > 0 && late >= 0 ? 1 + (uint64_t)(late / pace->gap) : 0;
}

static inline uint64_t pace_due_at(const struct pace *pace)
{
    return pace->gap > 0 && pace->next < (double)INT64_MAX ? pace->from + (uint64_t)pace->next
                                                           : UINT64_MAX;
}

static inline void pace_advance(struct pace *pace, uint64_t count)
{
    pace->next += (double)count * pace->gap;
}
