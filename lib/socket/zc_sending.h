/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending zero-copy buffers where they lie. */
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
static inline bool zc_place(struct rte_mbuf *mbuf, const struct udpdk_buffer *zc_buf,
                            size_t headroom, size_t least)
{
    size_t offset = (uintptr_t)zc_buf->data - (uintptr_t)mbuf->buf_addr;

    if (unlikely(zc_buf->data < zc_buf->begin || offset < headroom || offset > mbuf->buf_len ||
                 RTE_MAX(zc_buf->length, least) > mbuf->buf_len - offset))
        return false;
    mbuf->data_off = (uint16_t)offset;
    mbuf->pkt_len = mbuf->data_len = (uint16_t)zc_buf->length;
    mbuf->ol_flags = 0;
    mbuf->tx_offload = 0;
    return true;
}

/* For a raw socket with IP_HDRINCL: sends some that only leave. Returns how many, perhaps none. */
unsigned zc_send_hdrincl(const struct call *call, const struct udpdk_buffer *zc_bufs,
                         unsigned count);
