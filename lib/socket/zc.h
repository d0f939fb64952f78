/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Zero copy: lending buffers to the application.
 *
 * A lent mbuf holds a cookie, and so does the application's struct. Taking the buffer back clears
 * the mbuf's, and it is never lent under the same again, so a stale struct is always detected. A
 * datagram that does not lie in one mbuf is lent in a block from malloc(), with an mbuf to hold the
 * cookie. All of these are for a call on a running instance.
 */
#pragma once

#include "lib/fd/call.h"

#include <udpdk/zero_copy.h>

/* What is kept of an mbuf's headroom for our own headers. */
enum { ZC_OWN_HEADROOM = 64 };

/* Where a frame that starts on a cache line has its payload, over IPv4. */
enum { FRESH_OFFSET = RTE_PKTMBUF_HEADROOM + 42 };

/* For all the buffers that one call lends. */
uint64_t zc_cookie(struct caller *self);

/* The socket address is left to the caller. */
static inline void zc_begin(struct udpdk_buffer *buffer, struct rte_mbuf *mbuf, uint64_t cookie,
                            unsigned offset, size_t length)
{
    char *start = mbuf->buf_addr;

    packet_of(mbuf)->cookie = cookie;
    buffer->data = start + offset;
    buffer->length = length;
    buffer->begin = start + RTE_MIN(offset - UDPDK_BUFFER_HEADROOM, (unsigned)ZC_OWN_HEADROOM);
    buffer->end = start + mbuf->buf_len;
    buffer->segment_size = buffer->ifindex = 0;
    buffer->handle = mbuf;
    buffer->cookie = cookie;
}

/* Lends a block instead. 0 or -ENOMEM. The mbuf's data stays as it is. */
int zc_begin_block(struct udpdk_buffer *buffer, struct rte_mbuf *mbuf, uint64_t cookie,
                   size_t length);

/* Lends room for `length` bytes: in an empty mbuf if they fit, else in a block. 0 or -ENOMEM. */
static inline int zc_begin_fresh(struct udpdk_buffer *buffer, struct rte_mbuf *mbuf,
                                 uint64_t cookie, size_t length)
{
    if (unlikely(FRESH_OFFSET + length > mbuf->buf_len))
        return zc_begin_block(buffer, mbuf, cookie, length);
    zc_begin(buffer, mbuf, cookie, FRESH_OFFSET, length);
    return 0;
}

/* Whether it is still lent, and its payload lies within it. */
bool zc_is_sound(const struct udpdk_buffer *buffer);

/* Takes buffers back, up to the first that is stale or is a block. Returns how
 * many. */
unsigned zc_end(const struct udpdk_buffer *buffers, unsigned count, struct rte_mbuf **mbufs);

/* Undoes that. */
static inline void zc_resume(const struct udpdk_buffer *buffer)
{
    packet_of(buffer->handle)->cookie = buffer->cookie;
}

/* Takes back buffers of any kind, and frees them. -EINVAL if some were stale. */
int zc_return(struct caller *self, struct engine *engine, const struct udpdk_buffer *buffers,
              unsigned count);

/* While this is on, a receive from the kernel or a peer waits, as it does for an empty pool. */
void zc_drain(bool is_on);

/* Whether this process has ever used zero copy. */
bool zc_has_lent(void);

/* While no call is in progress. The first tells whether the application has buffers of the pool. */
bool zc_is_lending(const struct rte_mempool *pool);
void zc_start(void);
void zc_stop(void); /* takes back all buffers */

/* Like socket_call_begin(), but sets errno for a descriptor that is not udpdk's. */
bool zc_call_begin(struct call *call, int fd);
