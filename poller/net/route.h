/* SPDX-License-Identifier: BSD-3-Clause */
/* Interfaces, their addresses, and the way to a destination. Fixed while an instance runs. */
#pragma once

#include "poller/limits.h"
#include "poller/packet.h"

struct interface {
    struct ip_prefix addresses[MAX_INTERFACE_ADDRESSES];
    struct ip_address gateway; /* 0.0.0.0 if there is none */
    struct mac_address mac;
    struct mac_address next_hop_mac; /* used in place of ARP, if `next_hop_fixed` */
    bool next_hop_fixed;
    bool sums_udp;               /* the device finishes UDP checksums */
    bool trusts_unfinished_sums; /* a kernel on this host may have left them to a device */
    uint8_t address_count;
    uint8_t port;
    uint16_t mtu;
};

struct known_address {
    struct ip_address address;
    enum destination_kind kind;
};

struct interface_table {
    /* Every interface's own and broadcast addresses. */
    unsigned known_count;
    struct known_address known[MAX_INTERFACES * MAX_INTERFACE_ADDRESSES * 2];

    unsigned count;
    struct interface entries[MAX_INTERFACES];
};

struct route {
    struct ip_address source;
    struct ip_address next_hop;
    enum destination_kind kind;
    uint8_t interface;
};

void interface_table_add(struct interface_table *table, const struct interface *interface);

/* Whether `address` is one of this interface's own. */
bool interface_has_address(const struct interface *interface, const struct ip_address *address);

enum destination_kind route_classify(const struct interface_table *table,
                                     const struct ip_address *address);

/* The longest prefix wins, then the first gateway or fixed next hop. 0 or -ENETUNREACH. */
int route_find(const struct interface_table *table, const struct ip_address *destination,
               struct route *route);

/* Records in the packet what the output stage needs of its route. */
static inline void route_apply(const struct route *route, struct packet *packet)
{
    packet->next_hop = route->next_hop;
    packet->interface = route->interface;
    packet->kind = (uint8_t)route->kind;
}
