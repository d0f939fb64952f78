/* SPDX-License-Identifier: BSD-3-Clause */
/* One of udpdk-pktgen's streams: a socket, and the thread that sends on it. */
#pragma once

#include "apps/pktgen/pktgen.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

struct sender {
    alignas(CACHE_LINE) struct session session; /* a copy, with the sender's own socket */
    const struct settings *settings;
    struct batch *batch;
    uint32_t stream;
    uint64_t started_at;
    struct pace pace;
    _Atomic uint64_t packets; /* all so far; the first thread reads it */
    pthread_t thread;
};

/* Sends a run of datagrams, or waits a little for the next to be due. False after complaining. */
bool sender_step(struct sender *sender);
