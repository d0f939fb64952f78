/* SPDX-License-Identifier: BSD-3-Clause */
/* ICMP (RFC 792) and ICMPv6 (RFC 4443): echoes and errors. */
#pragma once

#include "wire/udp.h"

enum {
    ICMP_TYPE_ECHO_REPLY = 0,
    ICMP_TYPE_UNREACHABLE = 3,
    ICMP_TYPE_ECHO_REQUEST = 8,
    ICMP_TYPE_TIME_EXCEEDED = 11,
    ICMP_TYPE_BAD_PARAMETER = 12,

    ICMP6_TYPE_UNREACHABLE = 1,
    ICMP6_TYPE_TOO_BIG = 2,
    ICMP6_TYPE_TIME_EXCEEDED = 3,
    ICMP6_TYPE_BAD_PARAMETER = 4,
    ICMP6_TYPE_ECHO_REQUEST = 128,
    ICMP6_TYPE_ECHO_REPLY = 129,
};

struct icmp_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint32_t rest;
} WIRE_LAYOUT;

/* Fills in the checksum, given the sum of the message while that field was zero. */
static inline void icmp_seal(struct icmp_header *header, uint64_t sum)
{
    /* 0xffff equals zero in this arithmetic, and is the only right value for an all-zero reply. */
    uint16_t checksum = checksum_finish(sum);

    header->checksum = checksum ? checksum : 0xffff;
}

/* What ICMPv6's checksum covers beside the message. ICMP's covers nothing more. */
static inline uint64_t icmp_pseudo_sum(const struct ip_address *source,
                                       const struct ip_address *destination, size_t length)
{
    return ip_is_v4(source)
               ? 0
               : checksum_pseudo_header(source, destination, IPPROTO_ICMPV6, (uint16_t)length);
}

enum icmp_unreachable { UNREACHABLE_HOST, UNREACHABLE_PORT };

/* Returns the header of a "destination unreachable", with a zero checksum. */
struct icmp_header icmp_unreachable(enum ip_family family, enum icmp_unreachable what);

/* The most of a packet that an error quotes, so that it fits every link (RFC 1812, 4.3.2.3). */
size_t icmp_max_quote(enum ip_family family);

/* An error message, as Linux passes it on to a socket. */
struct icmp_error {
    uint8_t type;
    uint8_t code;
    uint32_t info; /* the MTU, or the place of the bad parameter */
    int number;    /* errno */
    bool is_hard;  /* reported to a connected socket even without IP_RECVERR */
    bool is_about_mtu;
};

/* False if the message is not an error. */
bool icmp_read_error(enum ip_family family, const struct icmp_header *header,
                     struct icmp_error *error);

/* The UDP datagram that an error is about. */
struct icmp_quote {
    struct endpoint from;
    struct endpoint to;
    size_t payload_offset;
};

/* False unless `data` is the start of an IP packet with a whole UDP header. */
bool icmp_read_quote(enum ip_family family, const void *data, size_t length,
                     struct icmp_quote *quote);
