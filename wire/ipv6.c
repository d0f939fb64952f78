/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/ipv6.h"

enum { VERSION = 6, EXTENSION_UNIT = 8, MORE_FRAGMENTS = 1, OFFSET_MASK = 0xfff8 };

enum { OPTION_PAD_ONE = 0, OPTION_PAD = 1, OPTION_ROUTER_ALERT = 5, OPTION_ACTION_MASK = 0xc0 };

bool ipv6_parse(const void *data, size_t contiguous, struct ipv6_fields *fields)
{
    const struct ipv6_header *header = data;

    if (contiguous < sizeof(*header) || ntohl(header->version_class_flow) >> 28 != VERSION)
        return false;
    *fields = (struct ipv6_fields){
        .source = ip_from_v6(header->source),
        .destination = ip_from_v6(header->destination),
        .payload_length = ntohs(header->payload_length),
        .next_header = header->next_header,
        .hop_limit = header->hop_limit,
        .traffic_class = (uint8_t)(ntohl(header->version_class_flow) >> 20),
    };
    /* A mapped address would pass for IPv4's everywhere above (RFC 4942, section 2.2). */
    return !ip_is_v4(&fields->source) && !ip_is_v4(&fields->destination);
}

void ipv6_write(struct ipv6_header *header, const struct ipv6_fields *fields)
{
    header->version_class_flow = htonl((uint32_t)VERSION << 28 | fields->traffic_class << 20);
    header->payload_length = htons(fields->payload_length);
    header->next_header = fields->next_header;
    header->hop_limit = fields->hop_limit;
    memcpy(header->source, &fields->source, sizeof(header->source));
    memcpy(header->destination, &fields->destination, sizeof(header->destination));
}

static bool options_may_be_skipped(const uint8_t *option, size_t left)
{
    while (left > 0) {
        size_t length = 1;

        if (option[0] != OPTION_PAD_ONE) {
            if (left < 2 || 2U + option[1] > left || (option[0] & OPTION_ACTION_MASK))
                return false;
            length = 2U + option[1];
        }
        option += length;
        left -= length;
    }
    return true;
}

static void read_fragment_header(const struct ipv6_fragment_header *header,
                                 struct ipv6_chain *chain)
{
    chain->fragment_offset = ntohs(header->offset_and_more) & OFFSET_MASK;
    chain->more_fragments = ntohs(header->offset_and_more) & MORE_FRAGMENTS;
    chain->is_fragment = chain->fragment_offset > 0 || chain->more_fragments;
    chain->id = ntohl(header->id);
}

static bool is_extension(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS ||
           protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT;
}

bool ipv6_follow_chain(const void *data, size_t length, uint8_t next_header,
                       struct ipv6_chain *chain)
{
    *chain = (struct ipv6_chain){.protocol = next_header};
    while (is_extension(chain->protocol) && !chain->is_fragment) {
        const uint8_t *header = (const uint8_t *)data + chain->length;
        size_t left = length - chain->length;

        if (left < EXTENSION_UNIT || (chain->protocol == IPPROTO_HOPOPTS && chain->length > 0))
            return false;

        size_t size = EXTENSION_UNIT * (chain->protocol == IPPROTO_FRAGMENT ? 1U : 1U + header[1]);

        if (size > left)
            return false;
        if (chain->protocol == IPPROTO_FRAGMENT)
            read_fragment_header((const void *)header, chain);
        else if (chain->protocol == IPPROTO_ROUTING ? header[3] != 0 /* segments left */
                                                    : !options_may_be_skipped(header + 2, size - 2))
            return false;
        chain->protocol = header[0];
        chain->length += (uint16_t)size;
    }
    return true;
}

void ipv6_write_router_alert(void *data)
{
    static const uint8_t header[IPV6_ROUTER_ALERT_LENGTH] = {
        IPPROTO_ICMPV6, 0, OPTION_ROUTER_ALERT, 2, 0, 0, OPTION_PAD, 0};

    memcpy(data, header, sizeof(header));
}
