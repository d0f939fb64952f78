/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen's counting, and its line a second. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* What a datagram starts with, if it is long enough. Big-endian. */
struct stamp {
    uint32_t stream; /* differs from one sender's run to the next */
    uint64_t number; /* counts from zero */
} __attribute__((packed));

struct counts {
    uint64_t packets;
    uint64_t bytes;
    int64_t lost; /* falls again when a missing datagram turns up */
    uint64_t reordered;
};

enum { MAX_STREAMS = 64 };

struct stream {
    uint32_t id;
    uint64_t first;
    uint64_t next;
};

struct meter {
    FILE *log;
    bool json;
    struct counts total;
    struct counts reported;
    uint64_t started_at;
    uint64_t reported_at;
    uint64_t first_packet_at;
    uint64_t last_packet_at;
    struct stream streams[MAX_STREAMS];
    uint64_t streams_seen;
};

void meter_start(struct meter *meter, FILE *log, bool json);
void meter_count(struct meter *meter, uint64_t packets, uint64_t bytes, uint64_t coarse_now);

/* meter_follow() for any datagram. */
void meter_follow_any(struct meter *meter, const struct stamp *stamp);

/* Records a received datagram's place in its stream. Mostly it is the next of the only one. */
static inline void meter_follow(struct meter *meter, const struct stamp *stamp)
{
    struct stream *first = meter->streams;

    if (stamp->stream == first->id && be64toh(stamp->number) == first->next && meter->streams_seen)
        first->next++;
    else
        meter_follow_any(meter, stamp);
}

/* Prints a line if a second has passed. */
void meter_tick(struct meter *meter, uint64_t coarse_now);

/* Prints the totals, with rates over the time from the first packet to the last. */
void meter_finish(struct meter *meter);
