/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/icmp.h"

#include "wire/ipv4.h"
#include "wire/ipv6.h"

#include <errno.h>

enum { CODE_HOST = 1, CODE_PORT = 3, CODE_NEEDS_FRAGMENTING = 4, CODE6_HOST = 3, CODE6_PORT = 4 };

enum { IPV4_LEAST_REASSEMBLY = 576 };

struct errno_mapping {
    int number;
    bool is_hard;
};

/* "Destination unreachable", by code. */
static const struct errno_mapping unreachable4[] = {
    {ENETUNREACH, false},  {EHOSTUNREACH, false}, {ENOPROTOOPT, true},  {ECONNREFUSED, true},
    {EMSGSIZE, true},      {EOPNOTSUPP, false},   {ENETUNREACH, true},  {EHOSTDOWN, true},
    {ENONET, true},        {ENETUNREACH, true},   {EHOSTUNREACH, true}, {ENETUNREACH, false},
    {EHOSTUNREACH, false}, {EHOSTUNREACH, true},  {EHOSTUNREACH, true}, {EHOSTUNREACH, true},
};
static const struct errno_mapping unreachable6[] = {
    {ENETUNREACH, false}, {EACCES, true}, {EHOSTUNREACH, false}, {EHOSTUNREACH, false},
    {ECONNREFUSED, true}, {EACCES, true}, {EACCES, true},
};

struct icmp_header icmp_unreachable(enum ip_family family, enum icmp_unreachable what)
{
    bool port = what == UNREACHABLE_PORT;

    if (family == FAMILY_IPV4)
        return (struct icmp_header){ICMP_TYPE_UNREACHABLE, port ? CODE_PORT : CODE_HOST, 0, 0};
    return (struct icmp_header){ICMP6_TYPE_UNREACHABLE, port ? CODE6_PORT : CODE6_HOST, 0, 0};
}

size_t icmp_max_quote(enum ip_family family)
{
    return (family == FAMILY_IPV4 ? IPV4_LEAST_REASSEMBLY - sizeof(struct ipv4_header)
                                  : IPV6_LEAST_MTU - sizeof(struct ipv6_header)) -
           sizeof(struct icmp_header);
}

static struct errno_mapping meaning4(const struct icmp_header *header, uint32_t *info)
{
    switch (header->type) {
    case ICMP_TYPE_UNREACHABLE:
        *info = header->code == CODE_NEEDS_FRAGMENTING ? ntohl(header->rest) & 0xffff : 0;
        return header->code < sizeof(unreachable4) / sizeof(unreachable4[0])
                   ? unreachable4[header->code]
                   : (struct errno_mapping){0};
    case ICMP_TYPE_TIME_EXCEEDED:
        /* Code 1, a reassembly that timed out, is only counted. */
        return (struct errno_mapping){header->code == 1 ? 0 : EHOSTUNREACH, false};
    case ICMP_TYPE_BAD_PARAMETER:
        *info = ntohl(header->rest) >> 24;
        return (struct errno_mapping){EPROTO, true};
    default:
        return (struct errno_mapping){0};
    }
}

static struct errno_mapping meaning6(const struct icmp_header *header, uint32_t *info)
{
    *info = ntohl(header->rest);
    switch (header->type) {
    case ICMP6_TYPE_UNREACHABLE:
        return header->code < sizeof(unreachable6) / sizeof(unreachable6[0])
                   ? unreachable6[header->code]
                   : (struct errno_mapping){EPROTO, true};
    case ICMP6_TYPE_TOO_BIG:
        return (struct errno_mapping){EMSGSIZE, true};
    case ICMP6_TYPE_TIME_EXCEEDED:
        return (struct errno_mapping){EHOSTUNREACH, false};
    default:
        /* Unknown errors are passed up too (RFC 4443, section 2.4). */
        return (struct errno_mapping){header->type < ICMP6_TYPE_ECHO_REQUEST ? EPROTO : 0,
                                      header->type == ICMP6_TYPE_BAD_PARAMETER};
    }
}

bool icmp_read_error(enum ip_family family, const struct icmp_header *header,
                     struct icmp_error *error)
{
    uint32_t info = 0;
    struct errno_mapping meaning =
        family == FAMILY_IPV4 ? meaning4(header, &info) : meaning6(header, &info);

    *error = (struct icmp_error){header->type,   header->code,    info,
                                 meaning.number, meaning.is_hard, meaning.number == EMSGSIZE};
    return meaning.number != 0;
}

/* These two return the length of the headers before UDP's, or zero. */

static size_t read_quote4(const void *data, size_t length, struct icmp_quote *quote)
{
    struct ipv4_fields ip;

    /* The quote is cut short, and a NAT may have left its checksum wrong. */
    if (ipv4_parse(data, length, IPV4_MAX_LENGTH, true, &ip) != IPV4_VALID ||
        ip.protocol != IPPROTO_UDP || ip.fragment_offset != 0)
        return 0;
    quote->from.address = ip_from_v4(ip.source);
    quote->to.address = ip_from_v4(ip.destination);
    return ip.header_length;
}

static size_t read_quote6(const void *data, size_t length, struct icmp_quote *quote)
{
    const struct ipv6_header *header = data;
    struct ipv6_fields ip;
    struct ipv6_chain chain;

    if (!ipv6_parse(data, length, &ip) ||
        !ipv6_follow_chain(header + 1, length - sizeof(*header), ip.next_header, &chain) ||
        chain.protocol != IPPROTO_UDP || chain.fragment_offset != 0)
        return 0;
    quote->from.address = ip.source;
    quote->to.address = ip.destination;
    return sizeof(*header) + chain.length;
}

bool icmp_read_quote(enum ip_family family, const void *data, size_t length,
                     struct icmp_quote *quote)
{
    size_t offset = (family == FAMILY_IPV4 ? read_quote4 : read_quote6)(data, length, quote);
    const struct udp_header *udp = (const void *)((const char *)data + offset);

    if (offset == 0 || length - offset < sizeof(*udp))
        return false;
    quote->from.port = udp->source_port;
    quote->to.port = udp->destination_port;
    quote->payload_offset = offset + sizeof(*udp);
    return true;
}
