/* SPDX-License-Identifier: BSD-3-Clause */
/* Ethernet II, and 802.1Q tags. */
#pragma once

#include "wire/address.h"

enum {
    ETHER_TYPE_IPV4 = 0x0800,
    ETHER_TYPE_ARP = 0x0806,
    ETHER_TYPE_VLAN = 0x8100,
    ETHER_TYPE_IPV6 = 0x86dd,
    ETHER_MIN_FRAME = 60, /* without the frame check sequence */
    VLAN_ID_MASK = 0x0fff,
    VLAN_MAX_ID = 4094,
};

struct ethernet_header {
    struct mac_address destination;
    struct mac_address source;
    uint16_t type;
} WIRE_LAYOUT;

/* Follows a header of type ETHER_TYPE_VLAN. */
struct vlan_tag {
    uint16_t control;
    uint16_t type;
} WIRE_LAYOUT;

static inline void ethernet_write(struct ethernet_header *header,
                                  const struct mac_address *destination,
                                  const struct mac_address *source, uint16_t type)
{
    header->destination = *destination;
    header->source = *source;
    header->type = htons(type);
}
