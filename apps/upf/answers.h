/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The answers to recent requests, so that a repeated one acts once (TS 29.244, clause 6.4). They
 * lie in a ring, where the newest overwrite the oldest.
 */
#pragma once

#include "apps/common/pfcp.h"

enum { ANSWER_RING_BYTES = 32 << 20, ANSWER_BUCKETS = 1 << 18, ANSWER_ERAS = 256 };

/* Start from all zeros, but for the seed. Its memory is touched only as it fills. */
struct answers {
    uint64_t seed;
    uint64_t written; /* in all. An entry's position is this count at the end of its head. */
    uint32_t eras[ANSWER_ERAS];
    uint64_t newest[ANSWER_BUCKETS];
    uint8_t ring[ANSWER_RING_BYTES];
};

/* Hashes the sender and all bytes, since sequence numbers wrap within seconds. */
uint64_t answers_key(const struct answers *answers, const union ip_sockaddr *peer,
                     const void *request, size_t length);

bool answers_recall(const struct answers *answers, uint64_t key, uint64_t now_ns,
                    struct pfcp_writer *answer);
void answers_keep(struct answers *answers, uint64_t key, uint64_t now_ns,
                  const struct pfcp_writer *answer);

/* Changes the keys of a peer that has restarted, and may send the same bytes as a new request. */
void answers_forget(struct answers *answers, const union ip_sockaddr *peer);
