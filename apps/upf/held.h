/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The packets of FARs that buffer. They are copies, since a sleeping UE must not keep the ports'
 * buffers. Any thread may call these.
 */
#pragma once

#include "apps/upf/session.h"

#include <stddef.h>

enum { HELD_PACKETS = 256 }; /* of a session whose BAR says nothing else */

/* How a packet came. Zeros: from N6. */
struct arrival {
    uint32_t teid;
    uint8_t container; /* UDPDK_GTPU_HAS_QFI and UDPDK_GTPU_RQI */
    uint8_t qfi;
    uint16_t kept_header; /* the size of the header before it, if that has extensions to pass on */
};

struct held_packet {
    struct held_packet *next;
    struct arrival arrival;
    size_t length;   /* zero: an end marker */
    uint8_t bytes[]; /* the kept header first */
};

/* False if the session's buffer is full, or all are. */
bool held_add(struct session *session, struct arrival arrival, const void *bytes, size_t length);

/* Takes all of a session's held packets, the oldest first. */
struct held_packet *held_take(struct session *session);

/* Frees a held packet, and returns the next. */
struct held_packet *held_free(struct held_packet *packet);

/* Frees a session's held packets, and returns their number. */
unsigned held_discard(struct session *session);
