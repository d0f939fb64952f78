/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/drop.h"

#include "poller/base/atomic.h"
#include "poller/shm/packet.h"
#include "poller/shm/tap.h"

static const struct {
    const char *name;
    const char *meaning;
} reasons[DROP_REASON_COUNT] = {
#define X(id, name, meaning) {name, meaning},
    DROP_REASONS(X)
#undef X
};

NOINLINE void drop(struct drop_counters *counters, enum drop_reason reason, struct rte_mbuf *mbuf)
{
    stat_add(&counters->count[reason], 1);
    if (counters->tap)
        tap_drop(counters->tap, reason, mbuf);
    packet_free(mbuf);
}

NOINLINE void drop_burst(struct drop_counters *counters, enum drop_reason reason,
                         struct rte_mbuf **mbufs, unsigned count)
{
    stat_add(&counters->count[reason], count);
    for (unsigned i = 0; counters->tap && i < count; i++)
        tap_drop(counters->tap, reason, mbufs[i]);
    packet_free_burst(mbufs, count);
}

const char *drop_name(enum drop_reason reason)
{
    return reasons[reason].name;
}

const char *drop_meaning(enum drop_reason reason)
{
    return reasons[reason].meaning;
}
