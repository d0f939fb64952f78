/* SPDX-License-Identifier: BSD-3-Clause */
/* The send pipeline: route, fill buffers, add headers, and hand the burst to its target. */
#pragma once

#include "lib/socket/dst.h"

/* Datagrams on their way to a port, together. A single send is a burst of one. */
struct tx_burst {
    const struct call *call;
    struct socket *socket;
    struct send_state *state; /* the thread's */
    uint64_t now;
    struct dst *dst;
    struct rte_mbuf **mbufs;
    unsigned count;
    bool has_error;
    bool is_paced;
};

/* `mbufs` has room for all that will be added, which is at most BURST. */
int burst_begin(struct tx_burst *burst, const struct call *call, struct rte_mbuf **mbufs);

/* Sets the dst for the messages that are added next. */
void burst_route(struct tx_burst *burst, const struct tx_message *message);

/*
 * Fills a buffer and adds the headers. -EAGAIN, with no effect, if the message must go by
 * send_message() instead: it may be wrong or long, or have another target than a port.
 */
int burst_add(struct tx_burst *burst, const struct tx_message *message);

/* Returns how many had room. The other mbufs stay the caller's. It never waits. */
unsigned burst_send(const struct tx_burst *burst);

/* For readable messages on a dst that has a peer. Returns how many its ring has taken. */
unsigned burst_send_to_peer(const struct tx_burst *burst, const struct tx_message *messages,
                            unsigned count);

/* Sends any message that has no mbuf. It waits for room if the socket and the flags say so. */
int send_message(struct call *call, const struct tx_message *message);

/* ---- The pipeline's last two stages, for cork.c. ---- */

/* Linux's verdict on a datagram of this length. Takes a pending error, unless it `is_begun`. */
int send_check(struct socket *socket, const struct dst *dst, const struct tx_message *message,
               bool is_begun);

/* Sends a checked message that cannot wait: if there is no room, beyond SO_SNDBUF. */
int send_uncorked(const struct call *call, struct dst *dst, const struct tx_message *message);

/* The owner's side of socket_loop_back(). The arguments are engine_send_local()'s. */
int send_loop_back(struct socket *socket, struct rte_mbuf *mbuf, int flags);

/* The same for a thread that has the first engine's lock. */
int send_loop_back_and_unlock(struct socket *socket, struct rte_mbuf *mbuf, int flags);
