/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Zero-copy buffers of buffers to the application.
 *
 * A lent mbuf holds the zero-copy buffer's ticket, and so does the application's struct. Ending the
 * zero-copy buffer wipes the mbuf's, and no later zero-copy buffer of it has the same, so a stale
 * struct is always found out. A datagram that does not lie in one mbuf is lent in a block from
 * malloc(), with an mbuf to hold the ticket. All of these are for a call on a running instance.
 */
#pragma once

#include "lib/fd/call.h"

#include <udpdk/zero_copy.h>

/* What is kept of an mbuf's headroom for our own headers. */
enum { ZC_OWN_HEADROOM = 64 };

/* Where a frame that starts on a cache line has its payload, over IPv4. */
enum { FRESH_OFFSET = RTE_PKTMBUF_HEADROOM + 42 };

/* For the zero-copy buffers of one call. */
uint64_t zc_cookie(struct caller *self);

/* The zero-copy buffer's address is left to the caller. */
static inline void zc_begin(struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf, uint64_t cookie,
                            unsigned offset, size_t length)
{
    char *start = mbuf->buf_addr;

    packet_of(mbuf)->cookie = cookie;
    zc_buf->data = start + offset;
    zc_buf->length = length;
    zc_buf->begin = start + RTE_MIN(offset - UDPDK_BUFFER_HEADROOM, (unsigned)ZC_OWN_HEADROOM);
    zc_buf->end = start + mbuf->buf_len;
    zc_buf->segment_size = zc_buf->ifindex = 0;
    zc_buf->handle = mbuf;
    zc_buf->cookie = cookie;
}

/* Lends a block instead. 0 or -ENOMEM. The mbuf's data stays as it is. */
int zc_begin_block(struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf, uint64_t cookie,
                   size_t length);

/* Lends room for `length` bytes: in an empty mbuf if they fit, else in a block. 0 or -ENOMEM. */
static inline int zc_begin_fresh(struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf,
                                 uint64_t cookie, size_t length)
{
    if (unlikely(FRESH_OFFSET + length > mbuf->buf_len))
        return zc_begin_block(zc_buf, mbuf, cookie, length);
    zc_begin(zc_buf, mbuf, cookie, FRESH_OFFSET, length);
    return 0;
}

/* Whether it has not ended, and its payload lies within it. */
bool zc_is_sound(const struct udpdk_buffer *zc_buf);

/* Ends zero-copy buffers up to the first that has ended already, or is of a block. Returns how
 * many. */
unsigned zc_end(const struct udpdk_buffer *zc_bufs, unsigned count, struct rte_mbuf **mbufs);

/* Undoes that. */
static inline void zc_resume(const struct udpdk_buffer *zc_buf)
{
    packet_of(zc_buf->handle)->cookie = zc_buf->cookie;
}

/* Ends any zero-copy buffers, and frees their buffers. False if some had ended already. */
int zc_return(struct caller *self, struct engine *engine, const struct udpdk_buffer *zc_bufs,
              unsigned count);

/* While no call is in progress. The second ends all zero-copy buffers. */
void zc_start(void);
void zc_stop(void);

/* Like socket_call_begin(), but sets errno for a descriptor that is not udpdk's. */
bool zc_call_begin(struct call *call, int fd);
