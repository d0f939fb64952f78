/* SPDX-License-Identifier: BSD-3-Clause */
/* TCP's header (RFC 9293), for packets that pass through. */
#pragma once

#include "wire/address.h"

enum { TCP_FIN = 0x01, TCP_PSH = 0x08, TCP_ACK = 0x10, TCP_ECE = 0x40, TCP_CWR = 0x80 };

struct tcp_header {
    uint16_t source_port;
    uint16_t destination_port;
    uint32_t sequence;
    uint32_t acknowledgement;
    uint8_t data_offset; /* in the upper four bits */
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
    uint16_t urgent;
} WIRE_LAYOUT;

static inline size_t tcp_header_length(const struct tcp_header *header)
{
    return (header->data_offset >> 4) * sizeof(uint32_t);
}
