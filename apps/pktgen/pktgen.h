/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk-pktgen's two sides share. */
#pragma once

#include "apps/common/session.h"
#include "apps/common/timing.h"
#include "apps/pktgen/batch.h"
#include "apps/pktgen/meter.h"
#include "apps/pktgen/users.h"

enum {
    /* The longest that any call blocks, so that the lines come on time. */
    BLOCK_US = 20000,
    MAX_THREADS = MAX_STREAMS,
    MAX_CALLS_IN_A_RUN = 32,
};

struct settings {
    uint64_t rate;
    uint64_t duration_ns; /* zero: no end */
    size_t size;
    unsigned batch;
    bool zero_copy;
    unsigned threads; /* zero: one, which is not pinned */
    struct users users;
    uint64_t work_ns;
    unsigned idle_sockets;
    int sockets[MAX_THREADS]; /* one for each thread */
};

/* The clock is read between runs of calls, which are long only while calls follow closely. */
struct pace {
    uint64_t now; /* coarse */
    unsigned calls;
};

static inline struct pace pace_start(void)
{
    return (struct pace){coarse_now_ns(), 1};
}

static inline struct pace pace_next(struct pace pace)
{
    uint64_t now = coarse_now_ns();
    unsigned more = pace.calls < MAX_CALLS_IN_A_RUN ? 2 * pace.calls : pace.calls;

    return (struct pace){now, now == pace.now ? more : 1};
}

static inline bool time_remains(const struct settings *settings, uint64_t started_at, uint64_t now)
{
    return !interrupted && (settings->duration_ns == 0 || now < started_at + settings->duration_ns);
}

/* These run until the time is up or Ctrl-C. False after complaining. */
bool send_streams(const struct session *session, const struct settings *settings,
                  struct meter *meter);
bool receive_streams(const struct session *session, const struct settings *settings,
                     struct meter *meter);

/* Has the link come up and the neighbour found, so that neither counts as delay. */
void send_probe(const struct session *session);
