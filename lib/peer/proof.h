/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How two processes prove, over the network, that a flow leads from one's socket to the other's.
 *
 * Only the program's own datagrams cross the network, so whoever gets them sees nothing foreign.
 * The proof lies in their TTL, or hop limit, which the sender raises to a **mark**.
 *
 * 1. The receiver connects to the listener that is named after the flow's source, and sends a
 * claim.
 * 2. The sender marks the flow with a cycle of two words: its listener's inode, and a secret. After
 *    the first mark it waits to hear that this was seen, since a filter may drop a raised TTL.
 * 3. If the first is the inode that the receiver has connected to, no third process is between
 *    them. The receiver then answers with the secret, and with a ring.
 * 4. From then on, a datagram goes by the network now and then as a check, with a random mark. The
 *    receiver echoes what it has seen through the ring.
 *
 * Nothing here does I/O.
 */
#pragma once

#include "wire/udp.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PROOF_WORD_MARKS = 8,
    PROOF_MARKS = 2 * PROOF_WORD_MARKS,
    PROOF_MAX_HOPS = 7,
    MARK_FIRST_PROOF = 128,
    MARK_FIRST_CHECK = 192,
    MARK_CHECKS = 64,
    /* A check's low bits count, so that a lost one shifts no other to the wrong fence. */
    CHECK_SEQUENCES = 4,
    /* A flow with a higher TTL could be taken for a marked one, and a lower one would get further.
     */
    PLAIN_TTL_MAX = MARK_FIRST_PROOF - PROOF_MAX_HOPS - 1,
    PLAIN_TTL_MIN = PROOF_MAX_HOPS + 1,
};

#define PROOF_WORD_MASK ((UINT64_C(1) << 5 * PROOF_WORD_MARKS) - 1)

/* The mark of the flow's `index`th datagram. */
uint8_t proof_mark(uint64_t inode, uint64_t secret, unsigned index);

/* The last marks that a receiver has seen. Starts as all zero. */
struct proof_window {
    uint8_t marks[PROOF_MARKS];
};

/* Takes an arrival's TTL. If that ends a whole cycle, sets `*secret` and returns the hops; else -1.
 */
int proof_observe(struct proof_window *window, uint8_t ttl, uint64_t inode, uint64_t *secret);

/* The echo after one more check. Both sides start from zero. */
uint64_t proof_echo(uint64_t echo, uint8_t mark, uint8_t tos, size_t length);

/* ---- What the receiver sends on the connection. The sender sends only doorbells. ---- */

enum { PEER_VERSION = 1 };

struct peer_message {
    uint8_t version;
    enum __attribute__((packed)) { PEER_CLAIM = 'c', PEER_SEEN = 's', PEER_ANSWER = 'a' } type;
    uint8_t tos;        /* these four are an answer's, which has the ring's descriptor */
    uint8_t wants_time; /* of each record */
    uint32_t limit;
    uint64_t secret;
    struct ip_address address; /* these two are a claim's: the destination, as it has arrived */
    uint16_t port;
    uint8_t ttl;  /* a claim's: of a datagram without a mark, as it has arrived */
    uint8_t hops; /* an answer's: by how much the marks have fallen */
    uint32_t unused;
};

/* Whether `size` bytes are a sound message of that type. If so, copies it. */
bool peer_message_read(struct peer_message *message, const void *bytes, size_t size, int type);
