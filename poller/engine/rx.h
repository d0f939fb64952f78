/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stages of the receive pipeline, for the files that feed it:
 *
 *     port -> flow cache, or parser and L4 switch -> batch -> [GRO | classifier] -> socket's queue
 *
 * rx.c has that path, and rx_exception.c all that leaves it. A source of datagrams begins a batch,
 * enters at the stage that suits what it has, and flushes. All of these need the engine's lock.
 */
#pragma once

#include "poller/engine/engine.h"
#include "poller/net/input.h"

/* Consecutive payloads for one socket, which enter its queue together. */
struct rx_batch {
    struct engine *engine;
    uint64_t generation; /* of the L4 switch, when the batch began */
    struct sock *sock;
    unsigned count;
    struct rte_mbuf *mbufs[BURST];
};

static inline void rx_begin(struct rx_batch *batch, struct engine *engine)
{
    batch->engine = engine;
    batch->generation = load_relaxed(&engine->shared->l4_switch.generation);
    batch->sock = NULL;
    batch->count = 0;
    engine->pool_spare = 0;
}

/* ---- rx.c. Each consumes its mbuf, unless it returns it with a binding. ---- */

/* Takes a frame as it came from a port. */
void rx_frame(struct rx_batch *batch, uint8_t link, struct rte_mbuf *frame);

/*
 * Takes a checked datagram with its UDP header. If it is for one socket or tunnel, strips the
 * header and returns that binding. Else NULL.
 */
struct binding *rx_switch(struct rx_batch *batch, struct rte_mbuf *mbuf);

/* Goes on with what the parser has returned, up to the binding, as rx_switch() does. */
struct binding *rx_demux(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf);

/* Adds up to BURST payloads to the batch, or decapsulates them. */
void rx_accept(struct rx_batch *batch, struct binding *binding, struct rte_mbuf **mbufs,
               unsigned count);

/* Delivers the batch, which may then take more. */
void rx_flush(struct rx_batch *batch);

/* ---- rx_exception.c. Each consumes its mbuf. ---- */

/* For ARP, fragments, and INPUT_LOCAL. */
void rx_exception(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf);

/* These take a datagram with its UDP header: one for many sockets, and one that none is bound for.
 */
void rx_fan_out(struct rx_batch *batch, struct rte_mbuf *mbuf);
void rx_no_socket(struct rx_batch *batch, struct rte_mbuf *mbuf);

/* These two go on with a fragment, and with ICMP or IGMP, here or on the engine that must have it.
 */
void rx_reassemble(struct rx_batch *batch, struct rte_mbuf *mbuf);
void rx_icmp(struct rx_batch *batch, struct rte_mbuf *mbuf);

/* rx_accept(), but first cuts up what was sent with UDP_SEGMENT, unless the socket has UDP_GRO. */
void rx_accept_payload(struct rx_batch *batch, struct binding *binding, struct rte_mbuf *mbuf);

/* ---- rx_reentry.c ---- */

/* Runs the stages after the parser, for a packet that comes from no port. */
void rx_reenter(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf);

/* The same for an outgoing IP payload that is for this host. NULL is none. */
void rx_reenter_ip(struct rx_batch *batch, struct rte_mbuf *mbuf);

/* ---- rx_spread.c ---- */

/* Hands GTP-U frames to the engines of their TEIDs. Returns how many others are left in `frames`.
 */
unsigned rx_spread(struct engine *engine, uint8_t link, struct rte_mbuf **frames, unsigned count);
