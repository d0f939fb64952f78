/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/scaling.h"

#include "apps/common/timing.h"

enum {
    /* About 400 small packets: more than one poll of a port brings, and an eighth of what fits. */
    LONG_QUEUE_BYTES = 256 << 10,
    GROW_AFTER_NS = 2000000,
    SHRINK_AFTER_NS = 1000000000,
};

/* Short queues alone would not do: they are short because of the worker that is to go. */
#define SHRINK_BELOW 0.6

unsigned scaling_decide(struct scaling *scaling, struct load load, unsigned workers, unsigned most)
{
    bool is_long = load.longest_queue >= LONG_QUEUE_BYTES;
    uint64_t lasted = load.now_ns - scaling->since_ns;
    unsigned wanted = workers;

    if (is_long == scaling->is_long) {
        if (lasted < (is_long ? GROW_AFTER_NS : SHRINK_AFTER_NS))
            return workers;

        double rate =
            (double)(load.packets - scaling->packets_then) * NS_PER_SECOND / (double)lasted;

        if (is_long && workers < most)
            scaling->outgrown_at[wanted++] = rate;
        else if (!is_long && workers > 1 &&
                 rate <= SHRINK_BELOW * scaling->outgrown_at[workers - 1])
            wanted--;
    }
    scaling->since_ns = load.now_ns;
    scaling->packets_then = load.packets;
    scaling->is_long = is_long;
    return wanted;
}
