/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/scaling.h"

#include "apps/common/timing.h"

#include <sys/param.h>

enum {
    /* About 400 small packets: more than one poll of a port brings, and an eighth of what fits. */
    LONG_QUEUE_BYTES = 256 << 10,
    GROW_AFTER_NS = 2000000,
    SHRINK_AFTER_NS = 1000000000,
};

/*
 * The rate that `workers` can carry, given that their queues have grown at `rate`. It is well below
 * `rate`, or the next worker would start and stop without end. A stall grows queues at any rate, so
 * the result is at least the rate that they have just carried, and one that is easy on any device.
 */
static double safe_rate(const struct scaling *scaling, unsigned workers, double rate)
{
    const double margin = 0.6, jitter = 1.1, easy_for_one = 50000;

    return MAX(MAX(margin * rate, jitter * scaling->calm_rate), easy_for_one * workers);
}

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

        if (!is_long) {
            wanted -= workers > 1 && rate <= scaling->enough_up_to[workers - 1];
            scaling->calm_rate = wanted == workers ? rate : 0;
        } else if (workers < most) {
            scaling->enough_up_to[wanted++] = safe_rate(scaling, workers, rate);
        }
    }
    scaling->since_ns = load.now_ns;
    scaling->packets_then = load.packets;
    scaling->is_long = is_long;
    return wanted;
}
