/* SPDX-License-Identifier: BSD-3-Clause */
/* A ring's reader and its writer, while the other side writes anything at any time. */
#include "lib/peer/ring.h"
#include "tests/check.h"
#include "tests/fuzz/input.h"

#include <stdlib.h>
#include <string.h>

enum { WRITE, READ, CLOSE, SPOIL_WORD, SPOIL_RECORD, STEPS };

static uint64_t take_number(struct input *input)
{
    uint64_t low = take_word(input);

    return low | (uint64_t)take_byte(input) << 16 | (uint64_t)take_byte(input) << 32 |
           (uint64_t)take_byte(input) << 56;
}

static void write_one(struct peer_cursor *writer, struct input *input, uint32_t *number)
{
    struct peer_record record = {take_word(input), .is_fence = take_byte(input) == 1,
                                 .drops_before = *number};
    struct peer_cursor before = *writer;
    char *payload = peer_ring_put(writer, &record);

    if (!payload)
        return;
    memset(payload, (int)*number, record.is_fence ? 0 : record.length);
    if (peer_ring_publish(writer, before.head))
        ++*number;
    else
        *writer = before;
}

/* Until the memory is spoiled, each record must come once, in order and whole. */
static bool read_one(struct peer_cursor *reader, bool is_spoiled, uint32_t *number)
{
    static char copy[UINT16_MAX];
    struct peer_record record;

    peer_ring_refresh(reader);

    const char *payload = peer_ring_peek(reader, &record);

    if (!payload)
        return false;
    memcpy(copy, payload, record.is_fence ? 0 : record.length);
    if (!is_spoiled)
        assert_int_equal(record.drops_before, *number);
    if (!is_spoiled && !record.is_fence && record.length > 0)
        assert_true(copy[0] == (char)*number && copy[record.length - 1] == (char)*number);
    ++*number;
    peer_ring_consume(reader, &record);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    uint32_t limit = take_word(&input) + 1U;
    struct peer_ring *ring = NULL;
    uint32_t written = 0;
    uint32_t read = 0;
    bool is_spoiled = false;

    assert_int_equal(posix_memalign((void **)&ring, PEER_LINE, peer_ring_size(limit)), 0);
    memset(ring, 0, peer_ring_size(limit));

    struct peer_cursor writer = peer_ring_cursor(ring, limit);
    struct peer_cursor reader = writer;

    while (input.size > 0) {
        unsigned step = take_byte(&input) % STEPS;

        is_spoiled |= step >= SPOIL_WORD;
        if (step == WRITE)
            write_one(&writer, &input, &written);
        else if (step == READ)
            read_one(&reader, is_spoiled, &read);
        else if (step == CLOSE)
            peer_ring_close(&reader);
        else if (step == SPOIL_WORD)
            atomic_store(take_byte(&input) & 1 ? &ring->head : &ring->tail, take_number(&input));
        else
            take_chunk(&input, ring->data + reader.offset, sizeof(struct peer_record));
    }
    peer_ring_close(&reader);
    for (uint32_t left = reader.lap; read_one(&reader, is_spoiled, &read); left--)
        assert_true(left > 0);
    assert_true(is_spoiled || read == written);
    free(ring);
    return 0;
}
