/* SPDX-License-Identifier: BSD-3-Clause */
/* The messages that a sender gets, and the marks that a receiver sees. */
#include "lib/peer/proof.h"
#include "lib/peer/ring.h"
#include "tests/check.h"
#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct proof_window window = {0};
    struct peer_message message;
    char bytes[2 * sizeof(message)];
    size_t length = take_chunk(&input, bytes, sizeof(bytes));
    uint64_t inode = take_word(&input);
    uint64_t secret = 0;

    if (peer_message_read(&message, bytes, length, PEER_CLAIM))
        assert_int_not_equal(message.port, 0);
    if (peer_message_read(&message, bytes, length, PEER_ANSWER))
        assert_in_range(peer_ring_size(message.limit), PEER_RECORD_MAX, 2U * PEER_LIMIT_MAX);

    /* Whatever is accepted must be a true cycle of this inode's. */
    while (input.size > 0) {
        int hops = proof_observe(&window, take_byte(&input), inode, &secret);

        for (unsigned i = 0; hops >= 0 && i < PROOF_MARKS; i++)
            assert_int_equal(window.marks[i] + hops, proof_mark(inode, secret, i));
    }

    /* After any of that, two true cycles are found, and not for another inode. */
    uint64_t chosen = (inode * size * size + size) & PROOF_WORD_MASK;
    struct proof_window other = {0};
    int hops = -1;

    for (unsigned i = 0; i < 2 * PROOF_MARKS; i++) {
        uint8_t ttl = (uint8_t)(proof_mark(inode, chosen, i) - size % (PROOF_MAX_HOPS + 1));

        assert_int_equal(proof_observe(&other, ttl, inode + 1, &secret), -1);
        hops = proof_observe(&window, ttl, inode, &secret);
    }
    assert_int_equal(hops, size % (PROOF_MAX_HOPS + 1));
    assert_int_equal(secret, chosen);
    return 0;
}
