/* SPDX-License-Identifier: BSD-3-Clause */
/* The site with a policy, and users' packets in tunnels for it. */
#pragma once

#include "lib/qos/commands.h"
#include "tests/unit/traffic.h"

enum { GTPU = 2152, VXLAN = 4789 };

int policy_set_up(void **state);
int policy_tear_down(void **state);

#define POLICY_TEST(name) cmocka_unit_test_setup_teardown(name, policy_set_up, policy_tear_down)

extern struct problem refusal;

int try_change(enum policy_command command, const char *text);

/* It must work. */
int change(enum policy_command command, const char *text);

/* Each puts `inner` in a frame from the peer to us. GTP-U takes its IP packet, and VXLAN all of it.
 */
struct frame in_udp(struct envelope envelope, uint16_t port, const void *header, size_t size,
                    const uint8_t *inner, size_t length);
struct frame in_gtpu(uint32_t teid, struct frame inner);
struct frame in_vxlan(uint32_t vni, struct frame inner);

/* From 10.0.0.1 to `port` of 198.51.100.1. Its payload ends in `number`. */
struct frame user_frame(uint16_t port, uint8_t dscp, uint32_t number);

/* The number of the next datagram, as a reader would get it; -1 if there is none. */
long read_number(struct sock *sock);
