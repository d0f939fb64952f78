/* SPDX-License-Identifier: BSD-3-Clause */
/* Lending received datagrams to the application. Those that lend return how many, or an errno. */
#pragma once

#include "lib/socket/zc.h"

/* Lends the mbufs themselves. Of a chain it lends the head, with a copy of the whole. */
int zc_lend(const struct call *call, struct udpdk_buffer *buffers, struct rte_mbuf **mbufs,
            unsigned count);

/* Frees the rest of those chains, once they have left the ring. */
void zc_free_tails(const struct call *call, struct rte_mbuf **heads, unsigned count);

/* Lends a copy of a spilled datagram. -ENOBUFS unless zc_may_lend_copy(). */
int zc_lend_copy(const struct call *call, struct udpdk_buffer *buffer, struct rte_mbuf *spilled);
bool zc_may_lend_copy(const struct call *call);

/* -EAGAIN if the kernel socket has nothing. */
int zc_lend_from_kernel(const struct call *call, struct udpdk_buffer *buffer);
