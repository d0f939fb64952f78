/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/peer/proof.h"

#include "lib/peer/ring.h"

#include <string.h>

enum { DIGIT_BITS = 5, DIGIT_MASK = (1 << DIGIT_BITS) - 1 };

#define MIXER UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

/* Neighbours differ in the bit above the digit, so a send that arrives in segments counts once. */
uint8_t proof_mark(uint64_t inode, uint64_t secret, unsigned index)
{
    /* Mixed, so that a shifted cycle does not spell another small inode. */
    uint64_t word = index % PROOF_MARKS < PROOF_WORD_MARKS ? (inode + 1) * MIXER : secret;

    return (uint8_t)(MARK_FIRST_PROOF | (index & 1) << DIGIT_BITS |
                     (word >> index % PROOF_WORD_MARKS * DIGIT_BITS & DIGIT_MASK));
}

int proof_observe(struct proof_window *window, uint8_t ttl, uint64_t inode, uint64_t *secret)
{
    uint8_t *marks = window->marks;
    uint64_t word = 0;

    if (ttl <= PLAIN_TTL_MAX || ttl == marks[PROOF_MARKS - 1])
        return -1;
    memmove(marks, marks + 1, PROOF_MARKS - 1);
    marks[PROOF_MARKS - 1] = ttl;

    int hops = proof_mark(inode, 0, 0) - marks[0];

    if (hops < 0 || hops > PROOF_MAX_HOPS)
        return -1;
    for (unsigned i = PROOF_MARKS; i-- > PROOF_WORD_MARKS;)
        word = word << DIGIT_BITS | ((marks[i] + (unsigned)hops) & DIGIT_MASK);
    for (unsigned i = 0; i < PROOF_MARKS; i++)
        if (marks[i] + hops != proof_mark(inode, word, i))
            return -1;
    *secret = word;
    return hops;
}

uint64_t proof_echo(uint64_t echo, uint8_t mark, uint8_t tos, size_t length)
{
    return (echo + ((uint64_t)length << 16 | (unsigned)tos << 8 | mark)) * MIXER;
}

bool peer_message_read(struct peer_message *message, const void *bytes, size_t size, int type)
{
    if (size != sizeof(*message))
        return false;
    memcpy(message, bytes, size);
    if (message->version != PEER_VERSION || (int)message->type != type)
        return false;
    if (type == PEER_SEEN)
        return true;
    return type == PEER_CLAIM ? message->port != 0 && !ip_is_any(&message->address)
                              : message->limit > 0 && message->limit <= PEER_LIMIT_MAX;
}
