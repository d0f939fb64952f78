/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Extracts a user's flow key from inside VLANs, VXLAN, GENEVE, GRE and GTP-U, in any nesting. A
 * header that does not parse ends the search, and the key keeps what was found before it.
 */
#pragma once

#include "wire/address.h"

enum { FLOW_MAX_DEPTH = 4, FLOW_MAX_TAGS = 2, GENEVE_PORT = 6081 };

enum level_has {
    LEVEL_IP = 1 << 0,
    LEVEL_IPV6 = 1 << 1,
    LEVEL_PORTS = 1 << 2,
    LEVEL_FRAGMENT = 1 << 3
};

/* One IP packet. Numbers are in the host's byte order, and what it lacks is zero. */
struct flow_level {
    struct ip_address source;
    struct ip_address destination;
    uint16_t source_port;
    uint16_t destination_port;
    uint8_t protocol;
    uint8_t dscp;
    uint8_t has;
    uint8_t unused;
};

enum key_has { KEY_VNI = 1 << 0, KEY_GTPU = 1 << 1, KEY_QFI = 1 << 2, KEY_IS_SENT = 1 << 3 };

/* With several VNIs or GTP-U headers, the key has the outermost, which users cannot choose. */
struct flow_key {
    struct flow_level outer;
    struct flow_level inner; /* the innermost, if there is a tunnel */
    uint32_t vni;
    uint32_t teid;
    uint16_t vlan;
    uint8_t qfi;
    uint8_t gtp_type;
    uint8_t has;
    uint8_t depth; /* tunnels entered */
    uint16_t unused;
};

/* Extracts the key from the first `present` bytes of an Ethernet frame. */
void flow_key_of_frame(struct flow_key *key, const void *frame, size_t present);

/* Fills in the rest of a key that has its outer level, from a UDP payload of `length` bytes. */
void flow_key_look_inside(struct flow_key *key, const void *payload, size_t present, size_t length);

/* Hashes the innermost flow, with its VNI and TEID. Fragments are hashed without their ports. */
uint64_t flow_key_hash(const struct flow_key *key);
