/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The scheduler queue in front of one socket or port. A socket's RX ring is a FIFO, so it gets only
 * as many datagrams as its reader takes in a few microseconds. The rest wait here, where an urgent
 * one can overtake them.
 */
#pragma once

#include "poller/qos/overflow.h"
#include "poller/shm/engine.h"

enum { MAX_SCHED_QUEUES = 64, SCHED_QUEUE_BUFFERS = 2048 };

struct sched_queue {
    struct sock *sock; /* NULL for a port's, and for an unused one */
    unsigned depth;    /* the most datagrams to keep in the RX ring */
    uint64_t measured_at;
    uint64_t read_by_then;
    struct overflow overflow;
    struct scheduler scheduler;
};

/* Consumes a tagged payload. */
void sched_queue_to_socket(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* Whether sched_queue_to_socket() would find room for a datagram. */
bool sched_queue_has_room(const struct engine *engine, const struct sock *sock);

/* Whether a tagged datagram must pass its port's scheduler queue, and whether that has room. */
bool sched_queue_port_is_used(const struct engine *engine, struct rte_mbuf *mbuf);
bool sched_queue_port_admits(struct engine *engine, struct rte_mbuf *mbuf);

/* Consumes a tagged datagram. With `pushes_out`, a full queue evicts its least urgent packet. */
void sched_queue_to_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out);

/* Dequeues all that may go now. Returns whether the remaining packets need the poller. */
bool sched_queue_serve(struct engine *engine, struct sched_queue *queue);

/* Frees the socket's scheduler queue, and returns its packets. */
struct packet_list sched_queue_close(struct engine *engine, struct sock *sock);

void sched_queue_repair(struct engine *engine, struct sched_queue *queue);
