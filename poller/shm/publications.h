/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What applications show through udpdk-ctl: counters, sessions and dropped packets. Any client can
 * write all of it, so the owner copies it and trusts no length or text.
 */
#pragma once

#include "poller/base/clock.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    MAX_PUBLISHERS = 8,
    MAX_APP_COUNTERS = 64,
    PUBLICATION_LIFE_MS = 5000,
    SESSION_PAGE_SIZE = 64 << 10,
    APP_DROP_SLOTS = 128,
    APP_DROP_BYTES = 256,
};

#define APP_COUNTER_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

struct publisher {
    uint64_t token; /* a process's random one, since pids repeat among PID namespaces */
    uint64_t updated_at;
    char program[32];
    int pid;
    bool lists_sessions;
    unsigned count;
    struct app_counter {
        char name[32];
        char meaning[192];
        uint64_t value;
        int kind;
    } counters[MAX_APP_COUNTERS];
};

struct app_drop {
    uint64_t time_ns;
    uint32_t length;
    char comment[224];
    uint8_t bytes[APP_DROP_BYTES];
};

struct publications {
    _Atomic bool is_locked; /* guards all but the next */
    _Atomic bool wants_drops;
    struct publisher publishers[MAX_PUBLISHERS];

    struct session_page {
        uint64_t serial; /* of the request */
        uint64_t asked;  /* the publisher's token, or zero once it has answered */
        uint64_t from;
        size_t length;
        char json[SESSION_PAGE_SIZE];
    } page;

    unsigned drops_in;
    unsigned drops_out;
    uint64_t drops_lost;
    struct app_drop drops[APP_DROP_SLOTS];
};

/* It is taken by force from a holder that was killed or stopped, which can only garble texts. */
static inline void publications_lock(struct publications *publications)
{
    enum { PATIENCE_MS = 250 };

    for (uint64_t start = clock_now(); atomic_exchange(&publications->is_locked, true) &&
                                       within_ms(clock_now(), start, PATIENCE_MS);)
        sched_yield();
}

static inline void publications_unlock(struct publications *publications)
{
    atomic_store(&publications->is_locked, false);
}

static inline bool publisher_is_live(const struct publisher *publisher)
{
    return publisher->count > 0 &&
           within_ms(clock_now(), publisher->updated_at, PUBLICATION_LIFE_MS);
}
