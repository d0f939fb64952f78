/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The workers. Each has its sockets on N3 and one for each pool, in groups that udpdk steers: it
 * moves flows in order when a socket joins, and hands on what a closed one has not read. The first
 * worker is the main thread, which alone calls these, and reads a tun device.
 */
#pragma once

#include "apps/upf/forward.h"

/* Opens the first worker's sockets. False after complaining. Call workers_stop() in both cases. */
bool workers_start(const struct settings *settings, struct table *table);
void workers_stop(void);

struct forwarder *workers_first(void);

/* Waits for packets or for `fd`, and forwards a burst from each socket. Returns 1 if `fd` is
 * readable, or -1 after complaining. */
int workers_step(int fd, int timeout_ms);

/* Starts or ends a worker, according to the queues' lengths. */
void workers_follow_load(uint64_t now_ns);

/* Between these two calls the other workers are paused, and the table may change. */
void workers_pause(void);
void workers_resume(void);

/* Waits briefly for the packets sent on N3 to reach the port, so that none is overtaken. */
void workers_drain(void);

struct workers_summary {
    unsigned count;
    unsigned most; /* at any time */
    uint64_t counters[COUNTER_COUNT];
    const struct clue *clues[COUNTER_COUNT]; /* the latest, or NULL */
};

struct workers_summary workers_summarise(void);
