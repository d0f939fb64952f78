/* SPDX-License-Identifier: BSD-3-Clause */
/* ICMP (RFC 792). */
#pragma once

#include "wire/checksum.h"

enum { ICMP_TYPE_ECHO_REPLY = 0, ICMP_TYPE_ECHO_REQUEST = 8 };

struct icmp_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint32_t rest;
} WIRE_LAYOUT;

/* Turns an echo request into its reply. `sum` covers the request, checksum field included. */
static inline void icmp_echo_to_reply(struct icmp_header *header, uint64_t sum)
{
    /* Adding a word's complement takes it out of the sum (RFC 1624). */
    sum += (uint16_t)~htons(ICMP_TYPE_ECHO_REQUEST << 8);
    sum += (uint16_t)~header->checksum;
    header->type = ICMP_TYPE_ECHO_REPLY;

    /* 0xffff equals zero in this arithmetic, and is the only right value for an all-zero reply. */
    uint16_t checksum = checksum_finish(sum);

    header->checksum = checksum ? checksum : 0xffff;
}
