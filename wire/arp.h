/* SPDX-License-Identifier: BSD-3-Clause */
/* ARP for IPv4 over Ethernet (RFC 826). */
#pragma once

#include "wire/address.h"

enum { ARP_LENGTH = 28 };

enum arp_operation { ARP_REQUEST = 1, ARP_REPLY = 2 };

struct arp_message {
    enum arp_operation operation;
    struct mac_address sender_mac;
    struct mac_address target_mac;
    struct ip_address sender;
    struct ip_address target;
};

/* False unless the bytes are a request or a reply with a unicast sender. */
bool arp_parse(const void *data, size_t length, struct arp_message *message);

/* Writes ARP_LENGTH bytes. */
void arp_write(void *data, const struct arp_message *message);
