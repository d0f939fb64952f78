/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine on a port of DPDK's ring driver, whose other end and whose clock the test works. */
#pragma once

#include "poller/engine/engine.h"
#include "tests/unit/fixture.h"
#include "wire/arp.h"
#include "wire/ether.h"
#include "wire/ipv4.h"

/* We are 192.0.2.1/24; 192.0.2.N has the MAC address 02:00:00:00:00:N. */
enum { US = 1, PEER = 2, WIRE_SLOTS = 1024, RIG_QUEUES = 3 };

struct udp_frame {
    struct ethernet_header ethernet;
    struct ipv4_header ip;
    struct udp_header udp;
    uint8_t payload[18];
} WIRE_LAYOUT;

extern struct shared *shared;
extern struct engine *engine;

int rig_start(void **state);
int rig_set_up(void **state);

/* Up to RIG_QUEUES, all on the one wire. The calls below work on `engine`, whichever that is. */
void rig_set_up_queues(unsigned count);

/* Fails if a drop was not expected, or a buffer is missing. */
int rig_tear_down(void **state);

struct ip_address host(unsigned number);
struct mac_address mac_of(unsigned number);

/* A valid frame from PEER's port 7 to ours. After changing its IP header, call ipv4_seal(). */
struct udp_frame frame_to_port(uint16_t port);

/* Leaves a frame for the next step. */
void stage(const void *frame, size_t length, uint64_t offload_flags);
void stage_mbuf(struct rte_mbuf *mbuf);

/* Gives the engine a frame, and runs a step. */
void inject(const void *frame, size_t length, uint64_t offload_flags);
void inject_burst(const struct udp_frame *frames, unsigned count);
void inject_arp(enum arp_operation operation, unsigned sender, unsigned mac, unsigned target);

/* Lets time pass, with a step at each timer period. */
void advance_ms(unsigned ms);

/* Takes the next frame that the engine has sent. False if there is none. */
bool take_frame(struct udp_frame *frame);
size_t take_bytes(void *bytes, size_t size); /* returns the whole length, or zero */
unsigned discard_frames(void);

/* After a step that never ended: mends the wire, and frees and counts what is still staged. */
unsigned reset_wire(void);

struct sock *open_sock(unsigned index, uint16_t port);

int route_to(struct ip_address destination, struct route *route);

/* Queues datagrams, whose source port is `tag`, as sendto would. Runs no step. */
void queue_datagrams(struct sock *sock, struct ip_address to, uint16_t tag, unsigned count);

void expect_drops(enum drop_reason reason, uint64_t count);
