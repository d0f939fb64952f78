/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of a socket that the engine sees. */
#pragma once

#include "poller/net/switch.h"
#include "poller/queue.h"

#include <sys/queue.h>

struct channel {
    struct queue rx;
    struct queue tx;
    _Atomic uint64_t read_at; /* when the application last asked for a datagram */

    /* Under the engine's lock. */
    alignas(RTE_CACHE_LINE_SIZE) struct binding binding;
    STAILQ_ENTRY(channel) next_sender;
    bool is_sender; /* on the engine's list of channels with datagrams to send */
    _Atomic uint64_t rx_dropped;
    /* Datagrams that never entered a ring. */
    struct queue_tally received_directly;
    struct queue_tally sent_directly;
};

STAILQ_HEAD(channel_list, channel);
