/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of a 5G user plane, and the zero-copy operations that all GTP-U nodes share. */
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

/* These return the socket, or -1 after complaining. The second opens a raw socket. */
int open_udp(struct ip_addr address, uint16_t port, struct socket_plan plan);
int open_prefix(const struct prefix *prefix, struct socket_plan plan);

/* Our address towards `peer`. Zero and errno if there is none. */
in_addr_t source_for(in_addr_t peer);

/* One of SK_MEMINFO_...; zero for no socket. */
uint32_t socket_figure(int fd, unsigned which);

static inline struct sockaddr_in address_of(in_addr_t host, uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {host}, {0}};
}

/* Puts the header in front of the buffer's payload. */
void gtpu_wrap(struct udpdk_buffer *buffer, struct udpdk_gtpu *header);

/* Turns a received echo request into its response. */
void gtpu_answer_echo(struct udpdk_buffer *buffer, const struct udpdk_gtpu *request);
