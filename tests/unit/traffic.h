/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames of either family: making them for the engine, and reading what it sends. */
#pragma once

#include "tests/unit/site.h"
#include "wire/icmp.h"
#include "wire/ipv6.h"

enum { PORT = 9, PEER_PORT = 7, FRAME_ROOM = 1600, IP_AT = sizeof(struct ethernet_header) };

struct frame {
    size_t length;
    uint8_t bytes[FRAME_ROOM];
};

/* All but the addresses may be left out. The frame is from PEER's MAC address. */
struct envelope {
    const char *from;
    const char *to;
    uint8_t ttl;
    uint8_t tos;
    uint16_t vlan;
    /* IPv6's extension headers. */
    uint8_t first_extension;
    const uint8_t *extensions;
    size_t extensions_length;
};

#define BETWEEN(source, destination) ((struct envelope){.from = (source), .to = (destination)})

/* Indexed by family. */
extern const char *const ours[FAMILY_COUNT];
extern const char *const peers[FAMILY_COUNT];

/* Leaves the payload as it is. */
struct frame ip_frame(struct envelope envelope, uint8_t protocol, const void *payload,
                      size_t length);

/* These fill in the checksum. A message that starts with 0x11 is IGMP's. */
struct frame icmp_frame(struct envelope envelope, const void *message, size_t length);
struct frame datagram_frame(struct envelope envelope, uint16_t from_port, uint16_t to_port,
                            size_t length);

/* From the peer, about 20 bytes that our PORT sent to `destination`. */
struct frame error_frame(uint8_t type, uint8_t code, uint32_t rest, const char *destination);

void give(struct frame frame);

/* From PEER_PORT to PORT, with the pattern. */
void give_datagram(struct envelope envelope, size_t length);
void give_echo_request(struct envelope envelope, size_t length);

struct sent {
    struct mac_address mac; /* the destination */
    uint16_t vlan;
    struct ip_address from;
    struct ip_address to;
    uint8_t protocol;
    uint8_t ttl;
    bool has_router_alert;
    size_t length;
    uint8_t payload[FRAME_ROOM];
};

/* Fails unless the next frame is an IP packet with right lengths and ICMP or IGMP checksum. */
struct sent take_sent(void);

void assert_mac(struct mac_address found, struct mac_address expected);
