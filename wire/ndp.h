/* SPDX-License-Identifier: BSD-3-Clause */
/* IPv6 neighbour discovery (RFC 4861): solicitations and advertisements. */
#pragma once

#include "wire/address.h"

enum { NDP_LENGTH = 32, NDP_HOP_LIMIT = 255 };

enum ndp_type { NDP_SOLICITATION = 135, NDP_ADVERTISEMENT = 136 };

struct ndp_message {
    enum ndp_type type;
    struct ip_address target;
    struct mac_address mac; /* the sender's or the target's; all zero if it is not given */
    bool solicited;         /* these two are an advertisement's */
    bool overrides;
};

/* Takes an ICMPv6 message of either type. False if it is malformed. */
bool ndp_parse(const void *data, size_t length, struct ndp_message *message);

/* Writes NDP_LENGTH bytes, with a zero checksum. */
void ndp_write(void *data, const struct ndp_message *message);
