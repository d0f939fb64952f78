/* SPDX-License-Identifier: BSD-3-Clause */
/* One worker's zero-copy packet path, between its sockets on N3 and N6. */
#pragma once

#include "apps/common/user_plane.h"
#include "apps/upf/verdict.h"

enum { GTPU_FIXED_SIZE = 8 };

/* Each has IPv4 first. N6 is flushed first, since that may add an ICMP error for N3. */
enum { TO_N6, TO_N3 = FAMILIES, OUTBOXES = 2 * FAMILIES };

/* What has been counted for a packet that has yet to be sent. All zeros: it is no user's. */
struct charge {
    struct session *session;
    const struct pdr *pdr;
    uint32_t length;
};

struct outbox {
    int fd;
    unsigned count;
    struct udpdk_buffer buffers[BURST];
    struct charge charges[BURST];
};

/* The last packet that a counter has counted, for the operator. Any thread reads it. */
struct clue {
    _Atomic uint64_t at;
    _Atomic uint32_t address[4];
    _Atomic uint32_t number;
};

struct forwarder {
    struct context context;
    int tun; /* or -1 */
    uint64_t errors_due_at;
    unsigned passed[DIRECTIONS]; /* since the last flush */
    struct counters counters;
    struct outbox outboxes[OUTBOXES];
    struct clue clues[COUNTER_COUNT];
};

/* The table must not change during these calls. Each sends all that it has before it returns. */

void forward_burst(struct forwarder *self, struct udpdk_buffer *buffers, unsigned count,
                   bool is_from_n3);

/* Gives a session's held packets to its rules again. */
void forward_held(struct forwarder *self, struct session *session);

void forward_end_marker(struct forwarder *self, struct tunnel tunnel);
void forward_echo_request(struct forwarder *self, struct ip_addr peer);

/* ---- Among the packet path's own files. A buffer that is passed is the callee's. ---- */

/* Reads the clock. */
void forward_begin(struct forwarder *self);

/* These count and free an IP packet, or a datagram that holds none. */
void forward_drop(struct forwarder *self, const struct udpdk_buffer *buffer, enum counter fate);
void forward_drop_datagram(struct forwarder *self, struct udpdk_buffer *buffer, enum counter fate);
void forward_leave_clue(struct forwarder *self, enum counter fate, struct ip_addr address,
                        uint32_t number);

/* Treats an IP packet of ours, or of another UE's, as if it had come from N6. */
void forward_to_ue(struct forwarder *self, struct udpdk_buffer *buffer, struct session *session);

/* Whether the rate of error messages allows another. */
bool forward_may_complain(struct forwarder *self);

/* transmit.c. The buffer has its GTP-U header. `tos` is the outer header's. */
void transmit_to_n3(struct forwarder *self, const struct udpdk_buffer *buffer, struct ip_addr peer,
                    uint8_t tos, struct charge charge);
void transmit_to_n6(struct forwarder *self, const struct udpdk_buffer *buffer,
                    const struct user_packet *packet, struct charge charge);
void transmit_answer(struct forwarder *self,
                     const struct udpdk_buffer *buffer); /* to its sender's port */
void transmit_flush(struct forwarder *self);

/* signalling.c. The buffers are as they have come, and `size` is their header's. */
void signalling_receive(struct forwarder *self, struct udpdk_buffer *buffer,
                        const struct udpdk_gtpu *header, size_t size);
void signalling_unknown_teid(struct forwarder *self, struct udpdk_buffer *buffer, uint32_t teid);
void signalling_relay_end_marker(struct forwarder *self, struct session *session, uint32_t teid);

/* False after answering and dropping it, if it has an extension header that we cannot honour. */
bool signalling_check_extensions(struct forwarder *self, struct udpdk_buffer *buffer, size_t size);
