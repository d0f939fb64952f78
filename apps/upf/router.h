/* SPDX-License-Identifier: BSD-3-Clause */
/* What the UPF does to IP packets as the UEs' router. These work on bytes alone. */
#pragma once

#include "apps/upf/filter.h"

/* The most that router_too_big() writes (RFC 4443, section 2.4). */
enum { ICMP_ERROR_MAX = 1280 };

/* Whether it is a whole echo request. */
bool router_is_ping(const struct user_packet *packet);

/* Turns one into its reply. */
void router_answer_ping(uint8_t *bytes, const struct user_packet *packet);

/* Writes the ICMP error for a packet that is over `mtu`, and returns its length. */
size_t router_too_big(uint8_t *out, const uint8_t *bytes, const struct user_packet *packet,
                      struct ip_addr source, unsigned mtu);

bool router_may_fragment(const uint8_t *bytes, const struct user_packet *packet);

/*
 * Writes the IPv4 fragment that starts at `*offset` of the payload, and advances that. Returns its
 * length, which is zero after the last.
 */
size_t router_fragment(uint8_t *out, const uint8_t *bytes, unsigned mtu, size_t *offset);

void router_mark(uint8_t *bytes, struct marking marking);
