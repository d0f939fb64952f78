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
    unsigned budget;  /* the buffers that all receive rings together may hold */
    unsigned ring_size;
    uint16_t mark;   /* in the `port` of each buffer that the kernel has */
    uint64_t missed; /* these two are of the sockets that have been closed */
    uint64_t refused;
    struct xsk_umem *memory;
    struct xdp_queue {
        alignas(RTE_CACHE_LINE_SIZE) unsigned next; /* in an engine's first: to be looked at next */
        struct xsk_ring_prod tx;
        struct xsk_ring_cons rx;
        struct xsk_ring_prod fill;
        struct xsk_ring_cons completion;
        struct xsk_socket *socket;
        _Atomic uint64_t refused;
    } entries[MAX_XDP_QUEUES];
    int fds[MAX_XDP_QUEUES];
};

/* Sets the budget for `count` queues. Returns the most buffers that they hold, sending too. */
unsigned queues_plan(struct xdp_queues *queues, unsigned count);

/* The most queues that the budget suffices for. */
unsigned queues_most(const struct xdp_queues *queues);

/* Call queues_close() either way. */
int queues_open(struct xdp_queues *queues, const struct kernel_link *link, unsigned count);

/* The buffers that the kernel had come back at the next queues_open(). */
void queues_close(struct xdp_queues *queues);

/* False once the socket's interface has been deleted, or has left the namespace. */
bool xsk_is_bound(int fd);

/* The frames that the kernel has dropped for want of room or buffers. */
uint64_t queues_missed(const struct xdp_queues *queues);

/* Those that the interface has dropped when it was to send them. */
uint64_t queues_refused(const struct xdp_queues *queues);

/* ---- With the engine's lock held. ---- */

unsigned queues_receive(struct xdp_queues *queues, unsigned engine, struct rte_mbuf **frames,
                        unsigned room);

/* Returns how many had room. queues_kick() must follow. */
unsigned queues_enqueue(struct xdp_queues *queues, unsigned engine, struct rte_mbuf *const *frames,
                        unsigned count);

/* Has the kernel transmit. Returns how many frames are left, and need another kick. */
unsigned queues_kick(struct xdp_queues *queues, unsigned engine);

/* Takes back the buffers of frames that have left. */
void queues_complete(struct xdp_queues *queues, unsigned engine);
