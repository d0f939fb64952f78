/* SPDX-License-Identifier: BSD-3-Clause */
/* When to start a worker, and when to end one. It has no clock, and does no I/O. */
#pragma once

#include "apps/upf/settings.h"

/* Start from all zeros. */
struct scaling {
    uint64_t since_ns; /* the queues have been long, or short, from then on */
    uint64_t packets_then;
    bool is_long;

    /* Packets a second. */
    double calm_rate;                 /* the last with short queues, since a worker ended */
    double enough_up_to[MAX_WORKERS]; /* by the number of workers */
};

struct load {
    uint64_t now_ns;
    uint64_t packets;       /* that all have taken so far */
    uint32_t longest_queue; /* in bytes, as SO_MEMINFO counts them */
};

/* Call it about once a millisecond. Returns how many workers there should be. */
unsigned scaling_decide(struct scaling *scaling, struct load load, unsigned workers, unsigned most);
