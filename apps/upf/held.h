/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The packets of FARs that buffer, and the notices that tell the SMF of them. They are copies,
 * since a sleeping UE must not keep the ports' buffers. Any thread may call these.
 */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/table.h"

/* How a packet came. Zeros: from N6. */
struct arrival {
    uint32_t teid;
    uint64_t qfi_bit; /* zero without one */
};

struct held_packet {
    struct held_packet *next;
    struct arrival arrival;
    size_t length;
    uint8_t bytes[];
};

/* False if the session's buffer is full, or all are. */
bool held_add(struct session *session, struct arrival arrival, const void *bytes, size_t length);

/* Takes all of a session's held packets, the oldest first. */
struct held_packet *held_take(struct session *session);

/* Frees a held packet, and returns the next. */
struct held_packet *held_free(struct held_packet *packet);

/* Frees a session's held packets, and returns their number. */
unsigned held_discard(struct session *session);

/* Queues a downlink data report, unless the SMF has had one since it last set a FAR's action. */
void notice_raise(struct session *session, uint32_t pdr_id);

/* For the thread that changes the table: writes a report that is due, and returns its SMF or zero.
 */
in_addr_t notice_next(const struct table *table, uint64_t now_ns, struct pfcp_writer *report);

/* Whether a response with this sequence number is the one that the session waits for. */
bool notice_settle(struct session *session, uint32_t sequence);
