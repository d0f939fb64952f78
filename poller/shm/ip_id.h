/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ids of the IP packets that we send (RFC 7739). What one peer sees tells nothing of the ids
 * that another gets.
 *
 * Unfragmented IPv4 packets count up from a secret start for each pair of addresses, because a
 * receiver's GRO joins only consecutive ids. A datagram that we cut into fragments gets a counter's
 * value through a secret permutation instead. So no peer can guess the next one, and they never
 * stay in step with the kernel's on an address that it has too.
 */
#pragma once

#include "poller/base/atomic.h"
#include "wire/address.h"

enum { IP_ID_COUNTERS = 2048 };

/* The instance's. */
struct ip_ids {
    uint64_t secret;
    _Atomic uint32_t fragmented[IP_ID_COUNTERS];
};

/* An engine's. Its senders use them without its lock. */
struct ip_id_counters {
    _Atomic uint16_t next[IP_ID_COUNTERS];
};

/* The ids that one flow has reserved, so that it seldom needs an atomic operation. */
struct ip_id_range {
    uint16_t next;
    uint16_t end;
    uint16_t size;  /* of the next reservation */
    uint16_t start; /* the secret one of its addresses */
    _Atomic uint16_t *counter;
};

void ip_ids_init(struct ip_ids *ids);
void ip_id_counters_init(struct ip_id_counters *counters);

/* Stands for a pair of addresses in the functions below. */
static inline uint64_t ip_id_key(const struct ip_ids *ids, const struct ip_address *source,
                                 const struct ip_address *destination)
{
    return ip_hash(destination, ip_hash(source, ids->secret));
}

/* An empty one, for unfragmented packets. */
static inline struct ip_id_range ip_id_range(struct ip_id_counters *counters, uint64_t key)
{
    return (struct ip_id_range){.size = 1,
                                .start = (uint16_t)(key >> 48),
                                .counter = &counters->next[key % IP_ID_COUNTERS]};
}

/* Reservations grow with use, so a short flow wastes few ids and brings none round early. */
static inline uint16_t ip_id_next(struct ip_id_range *range)
{
    enum { LARGEST = 128 };

    if (__builtin_expect(range->next == range->end, false)) {
        range->next =
            (uint16_t)(range->start + atomic_fetch_add_explicit(range->counter, range->size,
                                                                memory_order_relaxed));
        range->end = (uint16_t)(range->next + range->size);
        range->size = range->size < LARGEST ? 2 * range->size : LARGEST;
    }
    return range->next++;
}

/* For any engine. An id comes again only when its counter has been through all the others. */
uint32_t ip_id_for_fragments(struct ip_ids *ids, uint64_t key, enum ip_family family);
