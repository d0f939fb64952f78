/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/answers.h"

#include "apps/common/timing.h"

#include <string.h>

#define LIFETIME_NS (30 * NS_PER_SECOND)

struct head {
    uint64_t key;
    uint64_t older; /* the position of the next entry in its bucket, or zero */
    uint64_t kept_at;
    uint64_t length;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static size_t era_of(const union ip_sockaddr *peer)
{
    return ntohl(ip_addr_of(&peer->any).words[3]) % ANSWER_ERAS;
}

uint64_t answers_key(const struct answers *answers, const union ip_sockaddr *peer,
                     const void *request, size_t length)
{
    uint64_t hash = mix(answers->seed, (uint64_t)answers->eras[era_of(peer)] << 32 | length);

    hash = mix(mix(hash, ip_addr_hash(ip_addr_of(&peer->any))), peer->v4.sin_port);
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)request + at,
               length - at < sizeof(word) ? length - at : sizeof(word));
        hash = mix(hash, word);
    }
    return hash;
}

bool answers_recall(const struct answers *answers, uint64_t key, uint64_t now_ns,
                    struct pfcp_writer *answer)
{
    struct head head = {.older = answers->newest[key % ANSWER_BUCKETS]};

    while (head.older && answers->written - (head.older - sizeof(head)) <= ANSWER_RING_BYTES) {
        const uint8_t *entry = answers->ring + (head.older - sizeof(head)) % ANSWER_RING_BYTES;

        memcpy(&head, entry, sizeof(head));
        if (head.key == key && now_ns - head.kept_at < LIFETIME_NS) {
            memcpy(answer->bytes, entry + sizeof(head), answer->length = head.length);
            return true;
        }
    }
    return false;
}

void answers_keep(struct answers *answers, uint64_t key, uint64_t now_ns,
                  const struct pfcp_writer *answer)
{
    uint64_t *newest = &answers->newest[key % ANSWER_BUCKETS];
    struct head head = {key, *newest, now_ns, answer->length};
    size_t to_the_end = ANSWER_RING_BYTES - answers->written % ANSWER_RING_BYTES;

    if (sizeof(head) + answer->length > to_the_end)
        answers->written += to_the_end;
    memcpy(mempcpy(answers->ring + answers->written % ANSWER_RING_BYTES, &head, sizeof(head)),
           answer->bytes, answer->length);
    *newest = answers->written + sizeof(head);
    answers->written = *newest + answer->length;
}

void answers_forget(struct answers *answers, const union ip_sockaddr *peer)
{
    answers->eras[era_of(peer)]++;
}
