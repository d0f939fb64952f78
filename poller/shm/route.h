/* SPDX-License-Identifier: BSD-3-Clause */
/* Interfaces, their addresses, and routes. */
#pragma once

#include "poller/base/limits.h"
#include "poller/shm/packet.h"

#include <net/if.h>

enum {
    /* Of both families, and the link-local one. */
    MAX_INTERFACE_ADDRESSES = FAMILY_COUNT * MAX_FAMILY_ADDRESSES + 1,
    /* Subnets, static routes, each family's gateway and fixed next hop, and IPv6's groups. */
    MAX_INTERFACE_ROUTES = MAX_INTERFACE_ADDRESSES + MAX_STATIC_ROUTES + 2 * FAMILY_COUNT + 1,
    /* The loopback interface's slot in the table, and its index for applications. */
    INTERFACE_LOOPBACK = MAX_INTERFACES,
    LOOPBACK_INDEX = 1,
};

/*
 * A packet: port cannot keep a frame from the kernel, so it leaves to the kernel what that answers
 * or delivers too. The masks have a bit for each of the interface's addresses.
 */
struct kernel_overlap {
    uint16_t on_host; /* the kernel has it, and takes its packets from any link */
    uint16_t on_link; /* on this very link, where it also answers ARP and neighbour discovery */
    uint16_t shared;  /* it gets their packets here, also on xdp:. No link-local one counts. */
    bool hears;       /* the kernel gets the frames that we get here */
};

_Static_assert(MAX_INTERFACE_ADDRESSES <= 16, "each has a bit");

struct interface {
    struct mac_address mac;
    struct mac_address next_hop_mac; /* used for every neighbour, if `next_hop_fixed` */
    bool next_hop_fixed;
    bool sums_udp;               /* the device finishes UDP checksums */
    bool trusts_unfinished_sums; /* a kernel on this host may have left them to a device */
    bool is_overlay;
    struct kernel_overlap kernel; /* changes under engine_lock() */
    bool is_shared; /* with the kernel, which has its addresses, routes and neighbours */
    uint8_t tunnel; /* of an overlay: its slot among them */
    uint8_t port;   /* of an overlay: that of its first remote */
    uint16_t mtu;
    uint16_t vlan; /* zero: untagged */
    int index;     /* these two are what applications know it by */
    char name[IF_NAMESIZE];
    unsigned address_count;
    struct ip_prefix addresses[MAX_INTERFACE_ADDRESSES];
};

struct known_address {
    struct ip_address address;
    enum destination_kind kind;
    uint8_t interface;
};

struct route_entry {
    struct ip_prefix prefix;
    struct ip_address gateway; /* unspecified: the destination is on the link */
    uint8_t interface;
    bool is_last_resort;
};

struct interface_table {
    /* Every interface's own and broadcast addresses. */
    unsigned known_count;
    struct known_address known[MAX_INTERFACES * (MAX_INTERFACE_ADDRESSES + MAX_FAMILY_ADDRESSES)];

    unsigned count; /* without the loopback interface */
    struct interface entries[MAX_INTERFACES + 1];

    unsigned route_count;
    struct route_entry routes[MAX_INTERFACES * MAX_INTERFACE_ROUTES]; /* longest prefix first */
};

struct route_query {
    struct ip_address destination;
    struct ip_address source; /* unspecified: choose one */
    int index;                /* of the interface that must be used, or zero */
};

struct route {
    struct ip_address source;
    union {
        struct ip_address next_hop;
        struct mac_address next_hop_mac; /* on a shared interface */
    };
    enum destination_kind kind;
    uint8_t interface; /* for a local destination, the one that has the address */
    bool is_default;
    bool is_narrowed; /* the kernel could send longer frames than `mtu` */
    uint16_t mtu;     /* zero: the interface's */
};

/* Makes a zeroed table one that has the loopback interface. */
void interface_table_init(struct interface_table *table);

/* Adds an interface, with the routes to its own subnets. */
void interface_table_add(struct interface_table *table, const struct interface *interface);

/* Among prefixes of one length, the one added first wins, unless it is a last resort. */
void interface_table_add_route(struct interface_table *table, const struct route_entry *route);

/* An interface's slot in the table, or -ENODEV. */
int interface_by_index(const struct interface_table *table, int index);
int interface_by_name(const struct interface_table *table, const char *name);
int interface_by_address(const struct interface_table *table, const struct ip_address *address);

bool interface_has_address(const struct interface *interface, const struct ip_address *address);

/* Whether the kernel has this address of the interface's too, so that its policy applies. */
bool interface_shares_address(const struct interface *interface, const struct ip_address *address);

/* Whether the kernel tells the interface's neighbours where this address of ours is. */
bool interface_kernel_answers(const struct interface *interface, const struct ip_address *address);

/* Whether the kernel has got this packet too, as one for an address of its own. */
bool interface_kernel_receives(const struct interface_table *table, const struct packet *packet);

/* The interface's best address for sending to `destination`. Unspecified if it has none. */
struct ip_address interface_source_for(const struct interface *interface,
                                       const struct ip_address *destination);

enum destination_kind route_classify(const struct interface_table *table,
                                     const struct ip_address *address);

/* Routes as Linux does. Returns 0, -ENETUNREACH, -ENODEV or -EINVAL. */
int route_find(const struct interface_table *table, const struct route_query *query,
               struct route *route);

/* The same for a packet that has its source already. -ENETUNREACH unless it goes to one other host.
 */
int route_onward(const struct interface_table *table, const struct ip_address *destination,
                 int index, struct route *route);

/* Records in the packet what the output stage needs of its route. */
static inline void route_apply(const struct interface_table *table, const struct route *route,
                               struct packet *packet)
{
    packet->source = route->source;
    packet->next_hop = route->next_hop;
    packet->interface = route->interface;
    packet->kind = (uint8_t)route->kind;
    packet->mtu = table->entries[route->interface].mtu;
}
