/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk-pktgen's users behind a tunnel. Datagram N is for slice N % slices, then by turns for each
 * service, and then for each user. docs/programs.md has the addresses and ids.
 */
#pragma once

#include "apps/common/session.h"

enum { MAX_SLICES = 64, MAX_USERS = 65536, MAX_SERVICES = 64, LANES = 8, MOST_HEADERS = 86 };

struct users {
    enum { TUNNEL_NONE, TUNNEL_GTPU, TUNNEL_VXLAN } tunnel;
    unsigned slices;
    unsigned users; /* in each slice */
    unsigned services;
    size_t size;
    size_t header_size;
    bool has_trailer;
    uint8_t headers[MOST_HEADERS];
};

/* What a datagram ends with, if it has room. Big-endian there. */
struct trailer {
    uint64_t number;
    uint64_t sent_ns; /* the time of day */
    uint32_t stream;
    uint8_t slices;
    uint8_t services;
    uint16_t mark;
};

/* False if it is none of theirs. */
bool users_take_option(struct users *users, int option);

/* After the last option. Ends the program if they do not go together. */
void users_settle(struct users *users, struct session *session, size_t *size);

void users_write(const struct users *users, uint8_t *payload, uint32_t stream, uint64_t number,
                 uint64_t now_ns);

bool trailer_read(struct trailer *trailer, const uint8_t *payload, size_t length);

/* Service 0 has the highest. */
static inline unsigned lane_of_service(unsigned service)
{
    return LANES - 1 - service % LANES;
}
