/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where packets wait in their slices for one socket or port. A socket's ring gets only what its
 * reader takes in a few microseconds, since nothing can pass anything there.
 */
#pragma once

#include "poller/qos/overflow.h"
#include "poller/shm/engine.h"

enum { MAX_SCHED_QUEUES = 64, SCHED_QUEUE_BUFFERS = 2048 };

struct sched_queue {
    struct sock *sock; /* NULL for a port's, and for an unused one */
    unsigned depth;    /* how many the ring gets */
    uint64_t measured_at;
    uint64_t taken_then;
    struct overflow overflow;
    struct scheduler scheduler;
};

/* Consumes a tagged payload. */
void sched_queue_to_socket(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* Whether that would not drop it for want of room in the ring. */
bool sched_queue_has_room(const struct engine *engine, const struct sock *sock);

/* As ip_output(), for a tagged datagram. */
int sched_queue_to_port(struct engine *engine, struct rte_mbuf *mbuf);

/*
 * The same in two steps, for a datagram that is let in whole and then split. With `pushes_out`, a
 * full scheduler queue drops the packet that is missed least.
 */
bool sched_queue_port_admits(struct engine *engine, struct rte_mbuf *mbuf);
void sched_queue_add_for_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out);

/* Returns whether what is left needs the poller. */
bool sched_queue_serve(struct engine *engine, struct sched_queue *sched_queue);

/* Returns what was waiting for the socket. */
struct packet_list sched_queue_close(struct engine *engine, struct sock *sock);
