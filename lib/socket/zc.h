/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Loans of buffers to the application.
 *
 * A lent mbuf holds the loan's ticket, and so does the application's struct. Ending the loan wipes
 * the mbuf's, and no later loan of it has the same, so a stale struct is always found out. A
 * datagram that does not lie in one mbuf is lent in a block from malloc(), with an mbuf to hold the
 * ticket. All of these are for a call on a running instance.
 */
#pragma once

#include "lib/fd/call.h"

#include <udpdk/zero_copy.h>

/* What is kept of an mbuf's headroom for our own headers. */
enum { LOAN_OWN_HEADROOM = 64 };

/* Where a frame that starts on a cache line has its payload, over IPv4. */
enum { FRESH_OFFSET = RTE_PKTMBUF_HEADROOM + 42 };

/* For the loans of one call. */
uint64_t loan_ticket(struct caller *self);

/* The loan's address is left to the caller. */
static inline void loan_begin(struct udpdk_buffer *loan, struct rte_mbuf *mbuf, uint64_t ticket,
                              unsigned offset, size_t length)
{
    char *start = mbuf->buf_addr;

    packet_of(mbuf)->ticket = ticket;
    loan->data = start + offset;
    loan->length = length;
    loan->begin = start + RTE_MIN(offset - UDPDK_BUFFER_HEADROOM, (unsigned)LOAN_OWN_HEADROOM);
    loan->end = start + mbuf->buf_len;
    loan->segment_size = loan->ifindex = 0;
    loan->handle = mbuf;
    loan->ticket = ticket;
}

/* Lends a block instead. False if memory is short. The mbuf's data stays as it is. */
bool loan_begin_block(struct udpdk_buffer *loan, struct rte_mbuf *mbuf, uint64_t ticket,
                      size_t length);

/* Whether it has not ended, and its payload lies within it. */
bool loan_is_sound(const struct udpdk_buffer *loan);

/* Ends loans up to the first that has ended already, or is of a block. Returns how many. */
unsigned loans_end(const struct udpdk_buffer *loans, unsigned count, struct rte_mbuf **mbufs);

/* Undoes that. */
static inline void loan_resume(const struct udpdk_buffer *loan)
{
    packet_of(loan->handle)->ticket = loan->ticket;
}

/* Ends any loans, and frees their buffers. False if some had ended already. */
bool loans_return(struct caller *self, struct engine *engine, const struct udpdk_buffer *loans,
                  unsigned count);

/* While no call is in progress. The second ends all loans. */
void loans_start(void);
void loans_stop(void);

/* Like socket_call_begin(), but sets errno for a descriptor that is not udpdk's. */
bool loan_call_begin(struct call *call, int fd);
