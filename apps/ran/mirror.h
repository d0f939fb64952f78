/* SPDX-License-Identifier: BSD-3-Clause */
/* The data network. It answers probes as they ask, and echoes other UDP and pings. */
#pragma once

#include "apps/ran/probe.h"
#include "apps/ran/tx_batch.h"

enum { MIRROR_STREAMS = 256, MIRROR_INTERVALS = 4 };

struct mirror {
    struct tx_batch tx_batch; /* its socket receives too */
    struct prefix ues;        /* only their probes are obeyed; others get their own bytes back */
    uint64_t received;
    uint64_t replies;
    struct mirror_stream {
        uint32_t id;
        struct seen total;
        struct mirror_interval {
            uint64_t number;
            struct seen seen;
        } intervals[MIRROR_INTERVALS];
    } streams[MIRROR_STREAMS];
};

void mirror_burst(struct mirror *mirror, struct udpdk_buffer *buffers, unsigned count);
