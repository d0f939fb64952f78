/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk-pingpong prints at the end of a ping run. */
#pragma once

#include "apps/common/histogram.h"

#include <stdbool.h>

struct ping_results {
    uint64_t lost; /* got no reply in time */
    uint64_t late; /* replies that came after all */
    struct histogram round_trips;
};

void report_pings(const struct ping_results *results, bool json);
