/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ids of the IP packets that we send (RFC 7739). What one peer sees tells nothing of the ids
 * that another gets.
 *
 * Whole IPv4 packets count up from a secret start for each pair of addresses, because a receiver's
 * GRO joins only consecutive ids. A datagram that we cut into fragments gets a counter's value
 * through a secret permutation instead. So no peer can guess the next one, and they never stay in
 * step with the kernel's on an address that it has too.
 */
#pragma once

#include "wire/address.h"

enum { IP_ID_COUNTERS = 2048 };

/* The instance's. */
struct ip_ids {
    uint64_t secret;
    _Atomic uint32_t fragmented[IP_ID_COUNTERS];
};

/* An engine's. */
struct ip_id_counters {
    uint16_t next[IP_ID_COUNTERS];
};

void ip_ids_init(struct ip_ids *ids);
void ip_id_counters_init(struct ip_id_counters *counters);

/* Names a pair of addresses to the next two. */
static inline uint64_t ip_id_key(const struct ip_ids *ids, const struct ip_address *source,
                                 const struct ip_address *destination)
{
    return ip_hash(destination, ip_hash(source, ids->secret));
}

/* The first of `count` consecutive ids for whole packets. */
static inline uint16_t ip_id_take(struct ip_id_counters *counters, uint64_t key, unsigned count)
{
    uint16_t *next = &counters->next[key % IP_ID_COUNTERS];
    uint16_t id = (uint16_t)(*next + (key >> 48));

    *next = (uint16_t)(*next + count);
    return id;
}

/* For any engine. An id comes again only when its counter has been through all the others. */
uint32_t ip_id_for_fragments(struct ip_ids *ids, uint64_t key, enum ip_family family);
