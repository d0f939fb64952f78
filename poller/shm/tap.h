/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Copying frames for `udpdk-ctl capture`. Each engine writes to a ring of bytes of its own, and
 * counts what does not fit. So a reader that stalls holds up nothing, and takes no packet buffer.
 * All of these need the engine's lock.
 */
#pragma once

#include "poller/base/limits.h"
#include "poller/shm/drop.h"

#include <linux/filter.h>
#include <rte_ring.h>
#include <stdbool.h>

enum { TAP_MAX_BYTES = MAX_MTU + 64, TAP_UNIT = sizeof(uint64_t) };

enum tap_direction { TAP_UNKNOWN, TAP_IN, TAP_OUT };

/* What the capture has asked for. */
struct tap_config {
    uint32_t ports; /* a bit for each */
    uint32_t snap_length;
    bool traffic;
    bool drops;
    unsigned filter_length; /* zero: all */
    struct sock_filter filter[BPF_MAXINSNS];
};

/* In a ring, `captured` bytes follow it, padded to whole units. */
struct tap_record {
    uint64_t time_ns;
    uint32_t length;
    uint16_t captured;
    uint8_t port;
    uint8_t direction;
    bool is_dropped;
    uint8_t reason;
};

struct tap {
    const struct tap_config *config;
    struct rte_ring *ring;
    uint64_t
        mark_flag; /* in `ol_flags`: the mbuf's field at `mark_offset` tells where its frame is */
    int mark_offset;
    uint64_t lost[MAX_PORTS];
};

static inline unsigned tap_units(const struct tap_record *record)
{
    return (unsigned)((sizeof(*record) + record->captured + TAP_UNIT - 1) / TAP_UNIT);
}

/* Whether the engine may run it: it ends, and stays within its own memory. Needs no lock. */
bool tap_filter_is_safe(const struct tap_config *config);

/* In the owner's process, without the lock. NULL if memory is short. */
struct tap *tap_create(const struct tap_config *config);
void tap_destroy(struct tap *tap);

/* Frames that have come from a port, or are going to one. */
void tap_frames(struct tap *tap, unsigned port, enum tap_direction direction,
                struct rte_mbuf *const *frames, unsigned count);

/* Notes that the mbuf's data is a whole frame now, for tap_drop() to find after it has been cut. */
void tap_mark(const struct tap *tap, unsigned port, enum tap_direction direction,
              struct rte_mbuf *frame);

/* Without a mark, as for NULL, the record has only the reason. */
void tap_drop(struct tap *tap, enum drop_reason reason, struct rte_mbuf *mbuf);
