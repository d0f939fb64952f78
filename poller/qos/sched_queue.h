/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where packets wait in their slices for one socket or port. A socket's ring gets only what its
 * reader takes in a few microseconds, since nothing can pass anything there.
 */
#pragma once

#include "poller/engine/engine.h"
#include "poller/qos/overflow.h"

enum { MAX_OUTLETS = 64, OUTLET_BUFFERS = 2048 };

struct outlet {
    struct channel *channel; /* NULL for a port's, and for an unused one */
    unsigned depth;          /* how many the ring gets */
    uint64_t measured_at;
    uint64_t taken_then;
    struct overflow overflow;
    struct scheduler scheduler;
};

/* Consumes a tagged payload. */
void outlet_to_socket(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf);

/* Whether that would not drop it for want of room in the ring. */
bool outlet_has_room(const struct engine *engine, const struct channel *channel);

/* As output_datagram(), for a tagged datagram. */
bool outlet_to_port(struct engine *engine, struct rte_mbuf *mbuf);

/*
 * The same in two steps, for a datagram that is let in whole and then split. With `pushes_out`, a
 * full outlet drops the packet that is missed least.
 */
bool outlet_port_admits(struct engine *engine, struct rte_mbuf *mbuf);
void outlet_add_for_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out);

/* Returns whether what is left needs the poller. */
bool outlet_serve(struct engine *engine, struct outlet *outlet);

/* Returns what was waiting for the socket. */
struct packet_list outlet_close(struct engine *engine, struct channel *channel);
