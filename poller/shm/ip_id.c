/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/ip_id.h"

#include "poller/base/random.h"

enum { ROUNDS = 8 };

void ip_ids_init(struct ip_ids *ids)
{
    ids->secret = random_u64();
}

void ip_id_counters_init(struct ip_id_counters *counters)
{
    for (unsigned i = 0; i < IP_ID_COUNTERS; i++)
        store_relaxed(&counters->next[i], (uint16_t)random_u64());
}

/* The permutation is a Feistel network. */
uint32_t ip_id_for_fragments(struct ip_ids *ids, uint64_t key, enum ip_family family)
{
    unsigned half = family == FAMILY_IPV4 ? 8 : 16;
    uint32_t mask = (1U << half) - 1;
    uint32_t count =
        atomic_fetch_add_explicit(&ids->fragmented[key % IP_ID_COUNTERS], 1, memory_order_relaxed);
    uint32_t left = count >> half & mask;
    uint32_t right = count & mask;

    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint32_t mixed = left ^ (ip_hash(&(struct ip_address){right, round}, key) & mask);

        left = right;
        right = mixed;
    }
    return left << half | right;
}
