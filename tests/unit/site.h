/* SPDX-License-Identifier: BSD-3-Clause */
/* The rig, with interfaces that come from a configuration's text. */
#pragma once

#include "tests/unit/rig.h"

#define OURS4 "192.0.2.1"
#define PEERS4 "192.0.2.2"
#define OURS6 "2001:db8::1"
#define PEERS6 "2001:db8::2"
#define OUR_LINK_LOCAL "fe80::ff:fe00:1"

/* Has both of our addresses, and PEER as the fixed next hop: nothing waits for a neighbour. */
int site_set_up(void **state);

#define SITE_TEST(name) cmocka_unit_test_setup_teardown(name, site_set_up, rig_tear_down)

/* Replaces the interfaces. Only the first device has a wire. Returns the fault's text, or "". */
const char *try_configure(const char *text);
void configure(const char *text);

struct ip_address address(const char *text);
void assert_address(struct ip_address found, const char *expected);

/* Takes both families. */
struct sock *open_dual_sock(unsigned index, uint16_t port);

/* The next datagram has the pattern, and this length. */
void assert_receives(struct sock *sock, size_t length);
