/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/router.h"

#include "wire/checksum.h"
#include "wire/ipv4.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <stddef.h>

enum { ICMP_SIZE = 8, ICMP_CHECKSUM_AT = 2, ICMP4_ERROR_MAX = 576, FRAGMENT_UNIT = 8 };

/* `field` lies within the bytes. */
static void set_checksum(uint8_t *field, const uint8_t *bytes, size_t length, uint64_t more)
{
    memset(field, 0, sizeof(uint16_t));

    uint16_t checksum = checksum_finish(checksum_add(more, bytes, length));

    memcpy(field, &checksum, sizeof(checksum));
}

static size_t ipv4_header_size(const uint8_t *bytes)
{
    return (size_t)(bytes[0] & 0x0f) * 4;
}

bool router_is_ping(const struct user_packet *packet)
{
    bool is_v4 = packet->family == AF_INET;

    return packet->payload && packet->payload_length >= ICMP_SIZE &&
           packet->protocol == (is_v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6) &&
           packet->payload[0] == (is_v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
}

/* Swapping the addresses changes no sum. A wrong checksum stays wrong (RFC 1624). */
void router_answer_ping(uint8_t *bytes, const struct user_packet *packet)
{
    size_t size = packet->family == AF_INET ? sizeof(in_addr_t) : sizeof(struct in6_addr);
    uint8_t *source = bytes + (packet->source - bytes);
    uint8_t *icmp = bytes + (packet->payload - bytes);
    uint8_t ue[sizeof(struct in6_addr)];
    uint16_t words[2];

    memcpy(ue, source, size);
    memcpy(mempcpy(source, source + size, size), ue, size);
    memcpy(words, icmp, sizeof(words));
    icmp[0] = packet->family == AF_INET ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
    set_checksum(icmp + ICMP_CHECKSUM_AT, icmp, sizeof(words),
                 (uint16_t)~words[0] + (uint64_t)(uint16_t)~words[1]);
    bytes[packet->family == AF_INET ? offsetof(struct iphdr, ttl)
                                    : offsetof(struct ip6_hdr, ip6_hlim)] = IPDEFTTL;
    if (packet->family == AF_INET)
        ipv4_seal((void *)bytes);
}

size_t router_too_big(uint8_t *out, const uint8_t *bytes, const struct user_packet *packet,
                      struct ip_addr source, unsigned mtu)
{
    bool is_v4 = packet->family == AF_INET;
    size_t header_size = is_v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
    size_t room = (is_v4 ? ICMP4_ERROR_MAX : ICMP_ERROR_MAX) - header_size - ICMP_SIZE;
    uint16_t length = (uint16_t)(ICMP_SIZE + (packet->length < room ? packet->length : room));
    uint8_t *icmp = out + header_size;
    uint64_t pseudo_header = 0;

    if (is_v4) {
        struct iphdr ip = {.version = IPVERSION,
                           .ihl = sizeof(ip) / 4,
                           .tot_len = htons(sizeof(ip) + length),
                           .ttl = IPDEFTTL,
                           .protocol = IPPROTO_ICMP,
                           .saddr = source.words[3]};

        memcpy(&ip.daddr, packet->source, sizeof(ip.daddr));
        ipv4_seal(memcpy(out, &ip, sizeof(ip)));
    } else {
        struct ip6_hdr ip = {
            .ip6_ctlun.ip6_un1 = {htonl(6 << 28), htons(length), IPPROTO_ICMPV6, IPDEFTTL}};

        memcpy(&ip.ip6_src, &source, sizeof(ip.ip6_src));
        memcpy(&ip.ip6_dst, packet->source, sizeof(ip.ip6_dst));
        memcpy(out, &ip, sizeof(ip));
        pseudo_header =
            checksum_add((uint64_t)htons(length) + htons(IPPROTO_ICMPV6),
                         out + offsetof(struct ip6_hdr, ip6_src), 2 * sizeof(ip.ip6_src));
    }

    const uint8_t head[ICMP_SIZE] = {is_v4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG,
                                     is_v4 ? ICMP_FRAG_NEEDED : 0, [6] = (uint8_t)(mtu >> 8),
                                     (uint8_t)mtu};

    memcpy(mempcpy(icmp, head, sizeof(head)), bytes, length - ICMP_SIZE);
    set_checksum(icmp + ICMP_CHECKSUM_AT, icmp, length, pseudo_header);
    return header_size + length;
}

bool router_may_fragment(const uint8_t *bytes, const struct user_packet *packet)
{
    return packet->family == AF_INET && !(bytes[offsetof(struct iphdr, frag_off)] & IP_DF >> 8);
}

/* Only the first fragment has the options. */
size_t router_fragment(uint8_t *out, const uint8_t *bytes, unsigned mtu, size_t *offset)
{
    struct iphdr ip;

    memcpy(&ip, bytes, sizeof(ip));

    size_t header_size = *offset == 0 ? ipv4_header_size(bytes) : sizeof(ip);
    size_t left = ntohs(ip.tot_len) - ipv4_header_size(bytes) - *offset;
    size_t size =
        header_size + left <= mtu ? left : (mtu - header_size) / FRAGMENT_UNIT * FRAGMENT_UNIT;

    if (size == 0)
        return 0;
    memcpy(mempcpy(out, bytes, header_size), bytes + ipv4_header_size(bytes) + *offset, size);
    ip.ihl = (header_size / 4) & 0x0f;
    ip.tot_len = htons((uint16_t)(header_size + size));
    ip.frag_off = htons(
        (uint16_t)((ntohs(ip.frag_off) + *offset / FRAGMENT_UNIT) | (size < left ? IP_MF : 0)));
    ipv4_seal(memcpy(out, &ip, sizeof(ip)));
    *offset += size;
    return header_size + size;
}

static uint8_t tos_of(const uint8_t *bytes)
{
    return bytes[0] >> 4 == IPVERSION ? bytes[1] : (uint8_t)(bytes[0] << 4 | bytes[1] >> 4);
}

void router_mark(uint8_t *bytes, struct marking marking)
{
    uint8_t tos = (tos_of(bytes) & ~marking.mask) | (marking.value & marking.mask);

    if (bytes[0] >> 4 == IPVERSION) {
        bytes[1] = tos;
        ipv4_seal((void *)bytes);
    } else {
        bytes[0] = (bytes[0] & 0xf0) | tos >> 4;
        bytes[1] = (uint8_t)(tos << 4 | (bytes[1] & 0x0f));
    }
}
