/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/ipv4.h"

#include "wire/checksum.h"

enum {
    VERSION_AND_MIN_LENGTH = 0x45,
    DONT_FRAGMENT = 0x4000,
    MORE_FRAGMENTS = 0x2000,
    OFFSET_MASK = 0x1fff,
    OFFSET_UNIT = 8,
};

enum {
    OPTION_END = 0,
    OPTION_NOP = 1,
    OPTION_LOOSE_ROUTE = 131,
    OPTION_STRICT_ROUTE = 137,
    OPTION_ROUTER_ALERT = 148,
};

/* Options are skipped (RFC 1122, 3.2.1.8), but source routes are refused (RFC 7126, 4.3). */
static bool options_acceptable(const uint8_t *option, size_t left)
{
    while (left > 0 && option[0] != OPTION_END) {
        size_t length = 1;

        if (option[0] == OPTION_LOOSE_ROUTE || option[0] == OPTION_STRICT_ROUTE)
            return false;
        if (option[0] != OPTION_NOP) {
            if (left < 2 || option[1] < 2 || option[1] > left)
                return false;
            length = option[1];
        }
        option += length;
        left -= length;
    }
    return true;
}

enum ipv4_verdict ipv4_parse(const void *data, size_t contiguous, size_t length,
                             bool checksum_checked, struct ipv4_fields *fields)
{
    const struct ipv4_header *header = data;

    if (contiguous < sizeof(*header) || header->version_and_length >> 4 != 4)
        return IPV4_MALFORMED;

    size_t header_length = ipv4_header_length(header->version_and_length);
    size_t total_length = ntohs(header->total_length);

    if (header_length < sizeof(*header) || header_length > contiguous)
        return IPV4_MALFORMED;

    size_t options_length = header_length - sizeof(*header);
    /* With a constant length, the sum compiles to a few additions. */
    uint64_t sum = checksum_add(0, header, sizeof(*header));

    if (options_length > 0)
        sum = checksum_add(sum, header + 1, options_length);
    if (!checksum_checked && !checksum_valid(sum))
        return IPV4_BAD_CHECKSUM;
    if (total_length < header_length || total_length > length)
        return IPV4_MALFORMED;
    if (!options_acceptable((const uint8_t *)(header + 1), options_length))
        return IPV4_BAD_OPTIONS;

    *fields = (struct ipv4_fields){
        .source = header->source,
        .destination = header->destination,
        .header_length = (uint16_t)header_length,
        .payload_length = (uint16_t)(total_length - header_length),
        .id = ntohs(header->id),
        .fragment_offset = (uint16_t)((ntohs(header->fragment) & OFFSET_MASK) * OFFSET_UNIT),
        .more_fragments = ntohs(header->fragment) & MORE_FRAGMENTS,
        .dont_fragment = ntohs(header->fragment) & DONT_FRAGMENT,
        .protocol = header->protocol,
        .ttl = header->ttl,
        .tos = header->tos,
    };
    return IPV4_VALID;
}

void ipv4_write(struct ipv4_header *header, const struct ipv4_fields *fields, bool with_checksum)
{
    uint16_t total_length = htons((uint16_t)(fields->payload_length + sizeof(*header)));
    uint16_t fragment = htons((uint16_t)(fields->fragment_offset / OFFSET_UNIT |
                                         (fields->more_fragments ? MORE_FRAGMENTS : 0) |
                                         (fields->dont_fragment ? DONT_FRAGMENT : 0)));
    /* Summed from the fields: loading the header back would stall on the narrow stores. */
    uint64_t sum = (uint64_t)htons(VERSION_AND_MIN_LENGTH << 8 | fields->tos) + total_length +
                   htons(fields->id) + fragment +
                   htons((uint16_t)(fields->ttl << 8 | fields->protocol)) + fields->source +
                   fields->destination;

    *header = (struct ipv4_header){
        .version_and_length = VERSION_AND_MIN_LENGTH,
        .tos = fields->tos,
        .total_length = total_length,
        .id = htons(fields->id),
        .fragment = fragment,
        .ttl = fields->ttl,
        .protocol = fields->protocol,
        .checksum = with_checksum ? checksum_finish(sum) : 0,
        .source = fields->source,
        .destination = fields->destination,
    };
}

void ipv4_seal(struct ipv4_header *header)
{
    header->checksum = 0;
    header->checksum =
        checksum_finish(checksum_add(0, header, ipv4_header_length(header->version_and_length)));
}

void ipv4_complete(struct ipv4_header *header, size_t total_length, in_addr_t source, uint16_t id)
{
    /* A forwarded header is complete already, and summing it would stall on the stores. */
    if (header->version_and_length == VERSION_AND_MIN_LENGTH &&
        ntohs(header->total_length) == total_length && header->source && !ipv4_lacks_id(header) &&
        checksum_valid(checksum_add(0, header, sizeof(*header))))
        return;
    header->total_length = htons((uint16_t)total_length);
    if (header->source == 0)
        header->source = source;
    if (ipv4_lacks_id(header))
        header->id = htons(id);
    ipv4_seal(header);
}

void ipv4_add_router_alert(void *start)
{
    static const uint8_t option[IPV4_ROUTER_ALERT_LENGTH] = {OPTION_ROUTER_ALERT, sizeof(option)};
    struct ipv4_header *header = memmove(start, (char *)start + sizeof(option), sizeof(*header));

    memcpy(header + 1, option, sizeof(option));
    header->version_and_length++;
    header->total_length = htons(ntohs(header->total_length) + sizeof(option));
    ipv4_seal(header);
}
