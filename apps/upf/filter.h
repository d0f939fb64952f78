/* SPDX-License-Identifier: BSD-3-Clause */
/* Users' IP packets, and the SDF filters that tell them apart. */
#pragma once

#include "apps/upf/session.h"

/* A parsed IP packet. The pointers lead into its bytes. */
struct user_packet {
    const uint8_t *source;
    const uint8_t *destination;
    const uint8_t *ports;   /* NULL if it has none */
    const uint8_t *payload; /* behind all IP headers. NULL in a fragment. */
    uint32_t length;
    uint32_t payload_length;
    uint8_t family;
    uint8_t protocol;
};

/* False unless the bytes start with a whole IP packet. */
bool user_packet_read(const uint8_t *bytes, size_t length, struct user_packet *packet);

/*
 * Parses a flow description (TS 29.212, clause 5.4.2), and overwrites `text`. False if it is
 * malformed or unsupported.
 */
bool filter_read(char *text, struct filter *filter);

bool filter_matches(const struct filter *filter, const struct user_packet *packet,
                    enum direction direction);
