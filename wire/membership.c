/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/membership.h"

enum {
    IGMP_V1_REPORT = 0x12,
    IGMP_V2_REPORT = 0x16,
    IGMP_V2_LEAVE = 0x17,
    IGMP_V3_REPORT = 0x22,
    MLD_V1_REPORT = 131,
    MLD_V1_DONE = 132,
    MLD_V2_REPORT = 143,
};

enum {
    IGMP_GROUP_OFFSET = 4,
    MLD_GROUP_OFFSET = 8,
    V3_QUERY_EXTRA = 4, /* flags, interval and the number of sources */
    V1_DELAY_MS = 10000,
    IGMP_DELAY_UNIT_MS = 100,
};

/* The last byte of 224.0.0.N and ff02::N. */
enum { ALL_ROUTERS = 2, ALL_V3_ROUTERS = 0x16 };

/* A version 3 report with one record, up to the group's address. */
struct report_layout {
    uint8_t type;
    uint8_t reserved[5];
    uint16_t record_count;
    uint8_t record_type;
    uint8_t auxiliary_length;
    uint16_t source_count;
} WIRE_LAYOUT;

static size_t group_offset(enum ip_family family)
{
    return family == FAMILY_IPV4 ? IGMP_GROUP_OFFSET : MLD_GROUP_OFFSET;
}

/* With its top bit set, a code is three bits of exponent and then `bits` of mantissa. */
static unsigned decode(unsigned code, unsigned bits)
{
    if (code >> (bits + 3) == 0)
        return code;
    return (1U << bits | (code & ((1U << bits) - 1))) << (((code >> bits) & 7) + 3);
}

bool membership_parse_query(enum ip_family family, const void *data, size_t length,
                            struct membership_query *query)
{
    const uint8_t *bytes = data;
    size_t old_length = group_offset(family) + ip_size(family);

    if (length != old_length && length < old_length + V3_QUERY_EXTRA)
        return false;
    query->version = length == old_length ? 2 : MEMBERSHIP_VERSION;
    query->group = ip_read(family, bytes + group_offset(family));
    if (family == FAMILY_IPV6) {
        unsigned code = (unsigned)bytes[4] << 8 | bytes[5];

        query->max_delay_ms = query->version == 2 ? code : decode(code, 12);
    } else if (query->version == 2 && bytes[1] == 0) {
        *query = (struct membership_query){1, V1_DELAY_MS, ip_any(family)};
    } else {
        query->max_delay_ms =
            (query->version == 2 ? bytes[1] : decode(bytes[1], 4)) * IGMP_DELAY_UNIT_MS;
    }
    return ip_family_of(&query->group) == family &&
           (ip_is_any(&query->group) || ip_is_multicast(&query->group));
}

static uint8_t old_type(const struct membership_report *report)
{
    bool leaves = report->type == RECORD_TO_INCLUDE;

    if (!ip_is_v4(&report->group))
        return leaves ? MLD_V1_DONE : MLD_V1_REPORT;
    if (leaves)
        return IGMP_V2_LEAVE;
    return report->version == 1 ? IGMP_V1_REPORT : IGMP_V2_REPORT;
}

size_t membership_write_report(void *data, const struct membership_report *report)
{
    enum ip_family family = ip_family_of(&report->group);
    uint8_t *start = data;

    if (report->version < MEMBERSHIP_VERSION) {
        memset(start, 0, group_offset(family));
        start[0] = old_type(report);
        return (size_t)((uint8_t *)ip_write(start + group_offset(family), &report->group) - start);
    }
    *(struct report_layout *)start = (struct report_layout){
        .type = family == FAMILY_IPV4 ? IGMP_V3_REPORT : MLD_V2_REPORT,
        .record_count = htons(1),
        .record_type = (uint8_t)report->type,
        .source_count = htons((uint16_t)report->source_count),
    };

    uint8_t *end = ip_write(start + sizeof(struct report_layout), &report->group);

    for (unsigned i = 0; i < report->source_count; i++)
        end = ip_write(end, &report->sources[i]);
    return (size_t)(end - start);
}

struct ip_address membership_destination(const struct membership_report *report)
{
    bool is_old = report->version < MEMBERSHIP_VERSION;
    uint32_t routers = is_old ? ALL_ROUTERS : ALL_V3_ROUTERS;

    if (is_old && report->type != RECORD_TO_INCLUDE)
        return report->group;
    if (ip_is_v4(&report->group))
        return ip_from_v4(htonl(INADDR_UNSPEC_GROUP | routers));
    return ip_from_halves(UINT64_C(0xff02) << 48, routers);
}
