/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/arp.h"

#include "wire/ether.h"

enum { HARDWARE_ETHERNET = 1 };

struct arp_layout {
    uint16_t hardware_type;
    uint16_t protocol_type;
    uint8_t hardware_length;
    uint8_t protocol_length;
    uint16_t operation;
    struct mac_address sender_mac;
    uint32_t sender;
    struct mac_address target_mac;
    uint32_t target;
} WIRE_LAYOUT;

_Static_assert(sizeof(struct arp_layout) == ARP_LENGTH, "the layout has no padding");

bool arp_parse(const void *data, size_t length, struct arp_message *message)
{
    const struct arp_layout *arp = data;

    if (length < sizeof(*arp) || arp->hardware_type != htons(HARDWARE_ETHERNET) ||
        arp->protocol_type != htons(ETHER_TYPE_IPV4) ||
        arp->hardware_length != sizeof(arp->sender_mac) ||
        arp->protocol_length != sizeof(arp->sender))
        return false;
    if (arp->operation != htons(ARP_REQUEST) && arp->operation != htons(ARP_REPLY))
        return false;

    *message = (struct arp_message){
        .operation = ntohs(arp->operation),
        .sender_mac = arp->sender_mac,
        .target_mac = arp->target_mac,
        .sender = ip_from_v4(arp->sender),
        .target = ip_from_v4(arp->target),
    };
    return mac_is_station(&message->sender_mac);
}

void arp_write(void *data, const struct arp_message *message)
{
    *(struct arp_layout *)data = (struct arp_layout){
        .hardware_type = htons(HARDWARE_ETHERNET),
        .protocol_type = htons(ETHER_TYPE_IPV4),
        .hardware_length = sizeof(struct mac_address),
        .protocol_length = sizeof(in_addr_t),
        .operation = htons((uint16_t)message->operation),
        .sender_mac = message->sender_mac,
        .sender = ip_to_v4(&message->sender),
        .target_mac = message->target_mac,
        .target = ip_to_v4(&message->target),
    };
}
