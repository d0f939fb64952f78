/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which engine reassembles a datagram, if there are several: the first to see a fragment of it. So
 * a flow that comes on one queue stays there, and in order.
 */
#pragma once

#include "poller/shm/packet.h"

enum { FRAGMENT_OWNERS = 8192, FRAGMENT_SOURCES = 4096 };

struct fragment_owners {
    _Atomic uint64_t entries[FRAGMENT_OWNERS];
    _Atomic uint32_t counts[FRAGMENT_SOURCES]; /* by a hash of the source */
};

/* Counts a fragment. Returns how many its source has sent, over all queues. */
uint32_t fragment_count(struct fragment_owners *owners, const struct packet *packet, uint64_t seed);

/* Names a datagram to the next two. */
uint64_t fragment_key(const struct packet *packet, uint32_t id, uint64_t seed);

/* The datagram's engine, which `asker` becomes if it has none. */
unsigned fragment_owner(struct fragment_owners *owners, uint64_t key, unsigned asker, uint64_t now);

/* Once it is whole. One that never is expires, or gives way to a newer one. */
void fragment_disown(struct fragment_owners *owners, uint64_t key);
