/* SPDX-License-Identifier: BSD-3-Clause */
/* Handing datagrams to the engine: at once, or later with the rest of the thread's run. */
#pragma once

#include "lib/socket/socket.h"

/* For a built one. False if there is no room. */
bool datagram_submit(const struct call *call, struct rte_mbuf *mbuf);

/* Queues built ones in one ring operation, and sends them. Returns how many had room. */
unsigned datagrams_submit(const struct call *call, struct rte_mbuf *const *mbufs, unsigned count);

/*
 * Makes the frame from the way's template, and skips the ring. False, with no effect, unless the
 * datagram is a plain one and the engine is free.
 */
bool datagram_submit_as_frame(const struct call *call, struct dst *dst,
                              const struct outgoing *message);

/* The buffers that the socket may take now. */
uint64_t datagram_buffer_allowance(const struct socket *socket);
