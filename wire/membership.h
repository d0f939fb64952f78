/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Multicast membership: IGMP (RFC 1112, 2236 and 3376) and MLD (RFC 2710 and 3810). They say the
 * same things, so MLDv1 counts here as version 2, and MLDv2 as version 3.
 */
#pragma once

#include "wire/address.h"

enum { IGMP_TYPE_QUERY = 0x11, MLD_TYPE_QUERY = 130, MEMBERSHIP_VERSION = 3 };

struct membership_query {
    unsigned version;
    unsigned max_delay_ms;
    struct ip_address group; /* unspecified: all groups */
};

/* Takes a message of the family's query type. False if it is malformed. */
bool membership_parse_query(enum ip_family family, const void *data, size_t length,
                            struct membership_query *query);

enum record_type {
    RECORD_IS_INCLUDE = 1,
    RECORD_IS_EXCLUDE,
    RECORD_TO_INCLUDE,
    RECORD_TO_EXCLUDE,
    RECORD_ALLOW,
    RECORD_BLOCK,
};

/* A report about one group. Before version 3, RECORD_TO_INCLUDE leaves it and any other joins. */
struct membership_report {
    unsigned version;
    enum record_type type;
    struct ip_address group;
    const struct ip_address *sources;
    unsigned source_count;
};

/* Writes the message, with a zero checksum. Returns its length: at most 28, and the sources. */
size_t membership_write_report(void *data, const struct membership_report *report);

struct ip_address membership_destination(const struct membership_report *report);
