/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * IP reassembly.
 *
 * rte_ip_frag's table cannot do this for a Linux peer: it stops at 8 fragments, and one repeated
 * fragment loses the datagram (tests/unit/reassembly_test.c shows both). To shield it from either
 * one must know every fragment's place, and then all that is left to do is to chain them.
 */
#pragma once

#include "poller/shm/packet.h"

#include <sys/queue.h>

enum {
    /* About what Linux's 4 MiB hold of the smallest fragments, and of full ones. */
    REASSEMBLY_MAX_BUFFERS = 4096,
    REASSEMBLY_ASSURED_BUFFERS = 2048, /* beyond these, only what the pool can spare */
    REASSEMBLY_BUCKETS = 1024,
    REASSEMBLY_TIMEOUT_MS = 3000,
    /*
     * Linux's ipfrag_max_dist. IPv4's ids soon repeat, so a datagram is given up once its source
     * has sent so many other fragments since its latest.
     */
    REASSEMBLY_MAX_DISTANCE = 64,
    /* The same for those on other queues, whose engines may be this far ahead. */
    REASSEMBLY_MAX_LEAD = 4096,
};

/* A datagram of which some fragments have come. The addresses and protocol are in those. */
struct partial_datagram {
    TAILQ_ENTRY(partial_datagram) link;
    LIST_ENTRY(partial_datagram) in_bucket;
    struct packet_list fragments; /* by offset; none overlap */
    uint64_t started_at;
    uint32_t id;
    uint32_t buffers;
    uint32_t bytes;        /* in the fragments */
    uint32_t length;       /* of the whole; zero until the last fragment has come */
    uint32_t source_count; /* of its latest fragment */
    uint8_t distance;      /* its source's fragments on this queue since then */
    uint8_t ecn_seen;      /* a bit for each code point */
};

TAILQ_HEAD(partial_list, partial_datagram);

struct reassembly {
    struct partial_list active; /* oldest first */
    struct partial_list unused;
    unsigned buffers;
    struct drop_counters *drops;
    uint64_t seed;
    unsigned slots_used; /* the others have never been touched */
    LIST_HEAD(partial_bucket, partial_datagram) buckets[REASSEMBLY_BUCKETS];
    struct partial_datagram slots[REASSEMBLY_MAX_BUFFERS];
};

void reassembly_init(struct reassembly *table, struct drop_counters *drops);

/*
 * Takes a fragment's payload, whose struct packet has addresses, protocol and arrival filled in.
 * Returns the whole datagram's payload as a chain once this completes it, else NULL.
 */
struct rte_mbuf *reassembly_add(struct reassembly *table, struct rte_mbuf *fragment, uint32_t id,
                                bool is_last, uint64_t now);

void reassembly_expire(struct reassembly *table, uint64_t now);
