/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ring of one flow between two processes that do not trust each other.
 *
 * Either side may write anything to it at any time. So each keeps its own place in private memory,
 * reads a shared word once, and checks it. Rubbish can spoil only the flow's own datagrams.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A datagram, or a UDP_SEGMENT send, whose payload follows. */
struct peer_record {
    uint16_t length;
    uint16_t segment_size; /* zero: it is one datagram */
    uint8_t tos;
    /* No payload follows: the flow's next `length` bytes are a check, and come by the network. */
    uint8_t is_fence;
    uint16_t sequence; /* of a fence; see CHECK_SEQUENCES */
    uint32_t drops_before;
    uint32_t sent_ns[2]; /* in halves, which need less alignment */
};

enum {
    PEER_RECORD_ALIGN = 8,
    PEER_RECORD_MAX = UINT16_MAX + 1 + 3 * PEER_RECORD_ALIGN,
    PEER_RECORD_CHARGE = 512, /* against SO_RCVBUF, beside its bytes */
    PEER_LIMIT_MAX = 256 << 20,
    PEER_LINE = 128, /* two cache lines, which processors fetch together */
};

/* A position counts bytes in its low half and records in the 31 bits above. Both wrap. */
#define PEER_RING_CLOSED (UINT64_C(1) << 63)

struct peer_ring {
    /* The writer moves it by compare-and-swap, so a record is either in before a close or refused.
     */
    alignas(PEER_LINE) _Atomic uint64_t head;
    _Atomic uint32_t dropped;
    _Atomic uint32_t wants_doorbell;
    alignas(PEER_LINE) _Atomic uint64_t tail;
    alignas(PEER_LINE) _Atomic uint64_t echo; /* see proof.h */
    /* A record never wraps: the last of a lap runs on into spare room. */
    alignas(PEER_LINE) char data[];
};

/* One side's private view. */
struct peer_cursor {
    struct peer_ring *ring;
    uint32_t limit; /* the receiver's SO_RCVBUF */
    uint32_t lap;
    uint32_t offset;
    uint32_t dropped;
    uint64_t head;
    uint64_t tail;
    bool is_closed; /* for the reader: `head` is final */
};

/* The memory that a ring for this limit takes. The limit is at most PEER_LIMIT_MAX. */
size_t peer_ring_size(uint32_t limit);
struct peer_cursor peer_ring_cursor(void *memory, uint32_t limit);

static inline uint32_t peer_record_size(const struct peer_record *record)
{
    uint32_t size = (uint32_t)sizeof(*record) + (record->is_fence ? 0 : record->length);

    return (size + PEER_RECORD_ALIGN - 1) & ~(PEER_RECORD_ALIGN - 1U);
}

/* ---- The writer ---- */

/*
 * Adds a record, and returns the room for its payload. NULL if the ring is full. As in Linux, one
 * that is below its limit takes any datagram. A fence may exceed the limit.
 */
char *peer_ring_put(struct peer_cursor *writer, const struct peer_record *record);

/* Shows the reader all that was put since `since`, the head before. False if the ring is closed. */
bool peer_ring_publish(struct peer_cursor *writer, uint64_t since);

/* Counts a datagram that had no room. False if the ring is closed. */
bool peer_ring_drop(struct peer_cursor *writer);

/* After publishing: whether the reader may be asleep. It asks once for each sleep. */
bool peer_ring_needs_doorbell(const struct peer_cursor *writer);

/* ---- The reader ---- */

/* Reads the head again. Returns whether it has moved. */
bool peer_ring_refresh(struct peer_cursor *reader);

/*
 * Copies the next record's header, and returns its payload. NULL if there is none, as of the last
 * refresh. A record that cannot be right closes the ring, and empties it.
 */
const char *peer_ring_peek(struct peer_cursor *reader, struct peer_record *record);
void peer_ring_consume(struct peer_cursor *reader, const struct peer_record *record);

/* Asks for the doorbell. Refresh afterwards. */
void peer_ring_arm(const struct peer_cursor *reader);

/* What is in the ring stays readable. */
void peer_ring_close(struct peer_cursor *reader);

static inline bool peer_ring_is_empty(const struct peer_cursor *reader)
{
    return (uint32_t)reader->head == (uint32_t)reader->tail;
}

/* What its records count for against the limit. */
uint64_t peer_ring_charge(const struct peer_cursor *cursor);
