/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending loans where they lie. */
#pragma once

#include "lib/socket/zc.h"
#include "poller/net/run.h"

enum {
    /* Ethernet with a tag, IPv6, UDP and VXLAN. */
    MAX_OUTER_HEADERS = 74,
    /* A shorter payload is padded. So is a whole IP packet, which needs more. */
    LEAST_PAYLOAD = ETHER_MIN_FRAME - sizeof(struct run_headers),
    LEAST_PACKET = ETHER_MIN_FRAME - sizeof(struct ethernet_header),
};

/* Makes the payload the mbuf's data. False if our headers would not fit around it. */
static inline bool loan_place(struct rte_mbuf *mbuf, const struct udpdk_buffer *loan,
                              size_t headroom, size_t least)
{
    size_t offset = (uintptr_t)loan->data - (uintptr_t)mbuf->buf_addr;

    if (unlikely(loan->data < loan->begin || offset < headroom || offset > mbuf->buf_len ||
                 RTE_MAX(loan->length, least) > mbuf->buf_len - offset))
        return false;
    mbuf->data_off = (uint16_t)offset;
    mbuf->pkt_len = mbuf->data_len = (uint16_t)loan->length;
    mbuf->ol_flags = 0;
    mbuf->tx_offload = 0;
    return true;
}

/* For a raw socket with IP_HDRINCL: sends some that only leave. Returns how many, perhaps none. */
unsigned loans_send_whole(const struct call *call, const struct udpdk_buffer *loans,
                          unsigned count);
