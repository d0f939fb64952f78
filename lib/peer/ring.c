/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/peer/ring.h"

#include "poller/base/atomic.h"

#include <string.h>

#define COUNT_MASK UINT64_C(0x7fffffff)

/* Room for one datagram beyond the limit, and for fences. */
static uint32_t lap_of(uint32_t limit)
{
    return (limit + PEER_RECORD_MAX + 2 * PEER_LINE) & ~(PEER_LINE - 1U);
}

size_t peer_ring_size(uint32_t limit)
{
    return sizeof(struct peer_ring) + lap_of(limit) + PEER_RECORD_MAX;
}

struct peer_cursor peer_ring_cursor(void *memory, uint32_t limit)
{
    return (struct peer_cursor){.ring = memory, .limit = limit, .lap = lap_of(limit)};
}

static uint32_t bytes_used(const struct peer_cursor *cursor)
{
    return (uint32_t)cursor->head - (uint32_t)cursor->tail;
}

uint64_t peer_ring_charge(const struct peer_cursor *cursor)
{
    return bytes_used(cursor) +
           (((cursor->head >> 32) - (cursor->tail >> 32)) & COUNT_MASK) * PEER_RECORD_CHARGE;
}

/* Returns `position`, one record on. */
static uint64_t step(struct peer_cursor *cursor, uint64_t position, uint32_t size)
{
    cursor->offset = cursor->offset + size < cursor->lap ? cursor->offset + size : 0;
    return (((position >> 32) + 1) & COUNT_MASK) << 32 | (uint32_t)(position + size);
}

static bool has_room(const struct peer_cursor *writer, const struct peer_record *record)
{
    return record->is_fence ? (uint64_t)bytes_used(writer) + sizeof(*record) < writer->lap
                            : peer_ring_charge(writer) < writer->limit;
}

static void prefetch_to_write(const char *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*line)); /* which the compiler uses only for a newer -march */
#else
    __builtin_prefetch(line, 1);
#endif
}

/* The reader's core has the lines from the last lap, and publishing would wait to get them back. */
static void prefetch_ahead(const struct peer_cursor *writer, uint32_t size)
{
    enum { LINE = 64, AHEAD = 4096 };

    for (uint32_t at = writer->offset + AHEAD; size <= AHEAD && at < writer->offset + AHEAD + size;
         at += LINE)
        prefetch_to_write(writer->ring->data + (at < writer->lap ? at : at - writer->lap));
}

char *peer_ring_put(struct peer_cursor *writer, const struct peer_record *record)
{
    char *place = writer->ring->data + writer->offset;

    if (!has_room(writer, record)) {
        writer->tail = load_acquire(&writer->ring->tail);
        if (!has_room(writer, record))
            return NULL;
    }
    prefetch_ahead(writer, peer_record_size(record));
    writer->head = step(writer, writer->head, peer_record_size(record));
    return mempcpy(place, record, sizeof(*record));
}

bool peer_ring_publish(struct peer_cursor *writer, uint64_t since)
{
    return atomic_compare_exchange_strong(&writer->ring->head, &since, writer->head);
}

bool peer_ring_drop(struct peer_cursor *writer)
{
    if (load_relaxed(&writer->ring->head) & PEER_RING_CLOSED)
        return false;
    store_relaxed(&writer->ring->dropped, ++writer->dropped);
    return true;
}

/* The compare-and-swap before it pairs with the exchange in peer_ring_arm(). */
bool peer_ring_needs_doorbell(const struct peer_cursor *writer)
{
    return atomic_load(&writer->ring->wants_doorbell) &&
           atomic_exchange(&writer->ring->wants_doorbell, 0);
}

void peer_ring_arm(const struct peer_cursor *reader)
{
    if (!reader->is_closed)
        atomic_exchange(&reader->ring->wants_doorbell, 1);
}

static void discard(struct peer_cursor *reader)
{
    atomic_fetch_or(&reader->ring->head, PEER_RING_CLOSED);
    reader->is_closed = true;
    reader->head = reader->tail;
}

/* A head may only move on, and by no more than fits. */
static void take_head(struct peer_cursor *reader, uint64_t head)
{
    uint32_t known = bytes_used(reader);

    reader->is_closed = head & PEER_RING_CLOSED;
    reader->head = head & ~PEER_RING_CLOSED;
    reader->dropped = load_relaxed(&reader->ring->dropped);
    if (bytes_used(reader) < known || bytes_used(reader) > reader->lap)
        discard(reader);
}

bool peer_ring_refresh(struct peer_cursor *reader)
{
    if (reader->is_closed)
        return false;

    uint64_t head = atomic_load(&reader->ring->head);

    reader->dropped = load_relaxed(&reader->ring->dropped);
    if (head == reader->head)
        return false;
    take_head(reader, head);
    return true;
}

void peer_ring_close(struct peer_cursor *reader)
{
    if (!reader->is_closed)
        take_head(reader,
                  atomic_fetch_or(&reader->ring->head, PEER_RING_CLOSED) | PEER_RING_CLOSED);
}

const char *peer_ring_peek(struct peer_cursor *reader, struct peer_record *record)
{
    const char *place = reader->ring->data + reader->offset;

    if (peer_ring_is_empty(reader))
        return NULL;
    memcpy(record, place, sizeof(*record));
    atomic_signal_fence(memory_order_seq_cst); /* the compiler must use the copy */
    if (peer_record_size(record) <= bytes_used(reader))
        return place + sizeof(*record);
    discard(reader);
    return NULL;
}

void peer_ring_consume(struct peer_cursor *reader, const struct peer_record *record)
{
    reader->tail = step(reader, reader->tail, peer_record_size(record));
    store_release(&reader->ring->tail, reader->tail);
}
