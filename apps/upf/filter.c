/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/filter.h"

#include "wire/bytes.h"
#include "wire/checksum.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <stdlib.h>

enum { PART_FIRST = 1, PART_LAST = 2, PART_WHOLE = PART_FIRST | PART_LAST };

/* Returns the size of all the IP headers, which is over the packet's if they are cut short. */
static size_t skip_extensions(const uint8_t *bytes, struct user_packet *packet, unsigned *part)
{
    enum { UNIT = 8 };
    size_t at = sizeof(struct ip6_hdr);

    while ((*part & PART_FIRST) &&
           (packet->protocol == IPPROTO_HOPOPTS || packet->protocol == IPPROTO_ROUTING ||
            packet->protocol == IPPROTO_DSTOPTS || packet->protocol == IPPROTO_FRAGMENT)) {
        if (at + UNIT > packet->length)
            return SIZE_MAX;

        bool is_fragment = packet->protocol == IPPROTO_FRAGMENT;

        if (is_fragment)
            *part = read16(bytes + at + 2) >> 3 ? 0 : PART_FIRST;
        packet->protocol = bytes[at];
        at += is_fragment ? UNIT : (bytes[at + 1] + 1U) * UNIT;
    }
    return at;
}

bool user_packet_read(const uint8_t *bytes, size_t length, struct user_packet *packet)
{
    size_t header = sizeof(struct ip6_hdr);
    unsigned part = PART_WHOLE;

    if (length >= sizeof(struct iphdr) && bytes[0] >> 4 == 4) {
        header = (size_t)(bytes[0] & 0x0f) * 4;

        unsigned offset = read16(bytes + offsetof(struct iphdr, frag_off));

        part = (offset & IP_OFFMASK ? 0 : PART_FIRST) | (offset & IP_MF ? 0 : PART_LAST);
        *packet = (struct user_packet){.source = bytes + offsetof(struct iphdr, saddr),
                                       .destination = bytes + offsetof(struct iphdr, daddr),
                                       .length = read16(bytes + offsetof(struct iphdr, tot_len)),
                                       .family = AF_INET,
                                       .protocol = bytes[offsetof(struct iphdr, protocol)]};
    } else if (length >= header && bytes[0] >> 4 == 6) {
        *packet = (struct user_packet){.source = bytes + offsetof(struct ip6_hdr, ip6_src),
                                       .destination = bytes + offsetof(struct ip6_hdr, ip6_dst),
                                       .length = (uint32_t)header +
                                                 read16(bytes + offsetof(struct ip6_hdr, ip6_plen)),
                                       .family = AF_INET6,
                                       .protocol = bytes[offsetof(struct ip6_hdr, ip6_nxt)]};
        header = packet->length <= length ? skip_extensions(bytes, packet, &part) : SIZE_MAX;
    } else {
        return false;
    }
    if (header < sizeof(struct iphdr) || header > packet->length || packet->length > length)
        return false;
    packet->payload = part == PART_WHOLE ? bytes + header : NULL;
    packet->payload_length = packet->length - (uint32_t)header;
    if ((part & PART_FIRST) &&
        (packet->protocol == IPPROTO_UDP || packet->protocol == IPPROTO_TCP ||
         packet->protocol == IPPROTO_SCTP)) {
        if (packet->length - header >= 2 * sizeof(uint16_t))
            packet->ports = bytes + header;
        else if (part != PART_WHOLE)
            return false; /* it would take its ports past the filters (RFC 7112) */
    }
    return packet->family == AF_INET6 || checksum_valid(checksum_add(0, bytes, header));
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
