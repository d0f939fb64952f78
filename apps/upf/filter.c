/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/filter.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <stdlib.h>

static unsigned read16(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

static bool is_intact(const uint8_t *header, size_t length)
{
    uint32_t words[sizeof(struct iphdr) / sizeof(uint32_t)];

    memcpy(words, header, sizeof(words));

    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];

    for (size_t at = sizeof(words); at < length; at += sizeof(uint16_t))
        sum += htons((uint16_t)read16(header + at));
    return checksum_of(sum) == 0;
}

bool user_packet_read(const uint8_t *bytes, size_t length, struct user_packet *packet)
{
    size_t header = sizeof(struct ip6_hdr);
    bool is_first = true;

    if (length >= sizeof(struct iphdr) && bytes[0] >> 4 == 4) {
        header = (size_t)(bytes[0] & 0x0f) * 4;
        is_first = !(read16(bytes + offsetof(struct iphdr, frag_off)) & IP_OFFMASK);
        *packet = (struct user_packet){bytes + offsetof(struct iphdr, saddr),
                                       bytes + offsetof(struct iphdr, daddr),
                                       NULL,
                                       read16(bytes + offsetof(struct iphdr, tot_len)),
                                       AF_INET,
                                       bytes[offsetof(struct iphdr, protocol)]};
    } else if (length >= header && bytes[0] >> 4 == 6) {
        *packet = (struct user_packet){bytes + offsetof(struct ip6_hdr, ip6_src),
                                       bytes + offsetof(struct ip6_hdr, ip6_dst),
                                       NULL,
                                       (uint32_t)header +
                                           read16(bytes + offsetof(struct ip6_hdr, ip6_plen)),
                                       AF_INET6,
                                       bytes[offsetof(struct ip6_hdr, ip6_nxt)]};
    } else {
        return false;
    }
    if (header < sizeof(struct iphdr) || header > packet->length || packet->length > length)
        return false;
    if (is_first && packet->length - header >= 2 * sizeof(uint16_t) &&
        (packet->protocol == IPPROTO_UDP || packet->protocol == IPPROTO_TCP ||
         packet->protocol == IPPROTO_SCTP))
        packet->ports = bytes + header;
    return packet->family == AF_INET6 || is_intact(bytes, header);
}

/* "" at the end. */
static const char *next_word(char **text)
{
    if (!*text)
        return "";
    *text += strspn(*text, " ");
    return strsep(text, " ");
}

static bool read_range(const char *word, unsigned long most, uint16_t *first, uint16_t *last)
{
    char *end;
    unsigned long from = strtoul(word, &end, 10);
    unsigned long to = end > word && *end == '-' ? strtoul(end + 1, &end, 10) : from;

    *first = (uint16_t)from;
    *last = (uint16_t)to;
    return end > word && !*end && from <= to && to <= most;
}

/* An address, perhaps ports, and then the word `closing`. */
static bool read_end(char **text, struct filter_end *end, const char *closing)
{
    const char *word = next_word(text);

    /* Each PDR is already about the address that the UE has been assigned. */
    *end = (struct filter_end){.last_port = UINT16_MAX};
    if (strcmp(word, "any") != 0 && strcmp(word, "assigned") != 0 &&
        !prefix_read(word, &end->prefix))
        return false;
    word = next_word(text);
    return strcmp(word, closing) == 0 ||
           (read_range(word, UINT16_MAX, &end->first_port, &end->last_port) &&
            strcmp(next_word(text), closing) == 0);
}

bool filter_read(char *text, struct filter *filter)
{
    uint16_t protocol = 0;
    uint16_t last = 0;

    if (strcmp(next_word(&text), "permit") != 0 || strcmp(next_word(&text), "out") != 0)
        return false;

    const char *word = next_word(&text);

    if (strcmp(word, "ip") != 0 &&
        (!read_range(word, UINT8_MAX, &protocol, &last) || last != protocol))
        return false;
    filter->protocol = (uint8_t)protocol;
    return strcmp(next_word(&text), "from") == 0 && read_end(&text, &filter->remote, "to") &&
           read_end(&text, &filter->ue, "");
}

static bool end_matches(const struct filter_end *end, const struct user_packet *packet,
                        bool is_source)
{
    if (!prefix_has(&end->prefix, packet->family, is_source ? packet->source : packet->destination))
        return false;
    if (!packet->ports)
        return end->first_port == 0 && end->last_port == UINT16_MAX;

    unsigned port = read16(packet->ports + (is_source ? 0 : sizeof(uint16_t)));

    return port >= end->first_port && port <= end->last_port;
}

bool filter_matches(const struct filter *filter, const struct user_packet *packet,
                    enum direction direction)
{
    return (!filter->protocol || filter->protocol == packet->protocol) &&
           end_matches(&filter->remote, packet, direction == DOWNLINK) &&
           end_matches(&filter->ue, packet, direction == UPLINK);
}
