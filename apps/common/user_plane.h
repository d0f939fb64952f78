/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of a 5G user plane, and what any GTP-U node does with borrowed buffers. */
#pragma once

#include "apps/common/ip.h"

#include <linux/sock_diag.h>
#include <udpdk/gtpu.h>
#include <udpdk/zero_copy.h>

enum { BURST = 32 };

struct socket_plan {
    const char *interface; /* NULL or empty: any */
    bool is_steered;       /* one of a group, by TEID */
};

/* These return the socket, or -1 after complaining. The second is for whole IP packets. */
int open_udp(const struct sockaddr_in *local, struct socket_plan plan);
int open_prefix(const struct prefix *prefix, struct socket_plan plan);

/* Our address towards `peer`, by that interface or by any. Zero and errno if there is none. */
in_addr_t source_for(in_addr_t peer, const char *interface);

/* One of SK_MEMINFO_...; zero for no socket. */
uint32_t socket_figure(int fd, unsigned which);

static inline struct sockaddr_in address_of(in_addr_t host, uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {host}, {0}};
}

/* Buffers on their way to one socket. */
struct outbox {
    int fd;
    unsigned count;
    uint64_t unsent; /* so far: for want of room or a route, or for their size */
    struct udpdk_buffer buffers[BURST];
};

/* Never waits. */
void outbox_flush(struct outbox *outbox);

/* Takes the loan over. Returns its copy, which may still be changed. */
static inline struct udpdk_buffer *outbox_add(struct outbox *outbox,
                                              const struct udpdk_buffer *buffer)
{
    if (outbox->count == BURST)
        outbox_flush(outbox);
    outbox->buffers[outbox->count] = *buffer;
    return &outbox->buffers[outbox->count++];
}

/* Puts the header in front of the buffer's payload. */
void gtpu_wrap(struct udpdk_buffer *buffer, struct udpdk_gtpu *header);

/* Makes a received echo request the response to it. */
void gtpu_answer_echo(struct udpdk_buffer *buffer, const struct udpdk_gtpu *request);
