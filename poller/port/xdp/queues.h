/* SPDX-License-Identifier: BSD-3-Clause */
/* An AF_XDP socket on each of an interface's queues, with the buffer pool as their memory. */
#pragma once

#include "poller/port/device.h"

#include <stdalign.h>
#include <xdp/xsk.h>

enum { MAX_XDP_QUEUES = 256 };

struct xdp_queues {
    struct rte_mempool *pool;
    char *base; /* of the pool's memory, from which the kernel counts */
    unsigned count;
    unsigned engines; /* engine N sends on queue N, and receives on every so-manieth from there */
    struct xsk_umem *memory;
    struct xdp_queue {
        alignas(RTE_CACHE_LINE_SIZE) unsigned next; /* in an engine's first: to be looked at next */
        struct xsk_ring_prod tx;
        struct xsk_ring_cons rx;
        struct xsk_ring_prod fill;
        struct xsk_ring_cons sent;
        struct xsk_socket *socket;
        _Atomic uint64_t refused;
    } entries[MAX_XDP_QUEUES];
    int fds[MAX_XDP_QUEUES];
};

/* The most buffers that they hold. */
unsigned queues_buffers(const struct xdp_queues *queues);

/* Opens `queues->count` of them. 0 or a negative errno. Call queues_close() either way. */
int queues_open(struct xdp_queues *queues, const struct kernel_link *link,
                struct rte_mempool *pool);
void queues_close(struct xdp_queues *queues);

/* The frames that the kernel has dropped for want of room or buffers. */
uint64_t queues_missed(const struct xdp_queues *queues);

/* Those that the interface has dropped when it was to send them. */
uint64_t queues_refused(const struct xdp_queues *queues);

/* ---- With the engine's lock held. ---- */

unsigned queues_receive(struct xdp_queues *queues, unsigned engine, struct rte_mbuf **frames,
                        unsigned room);

/* Returns how many had room. queues_push() must follow. */
unsigned queues_send(struct xdp_queues *queues, unsigned engine, struct rte_mbuf *const *frames,
                     unsigned count);

/* Has the kernel send. False if it must be asked again later. */
bool queues_push(struct xdp_queues *queues, unsigned engine);

/* Takes back the buffers of frames that have left. */
void queues_reap(struct xdp_queues *queues, unsigned engine);
