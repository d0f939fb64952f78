/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs: IPv4 datagrams of one flow that follow each other. All that their headers have in common is
 * checked, or made, once. Whatever is at all unusual is left to the general path, which alone
 * drops. These need the engine's lock.
 */
#pragma once

#include "poller/shm/engine.h"
#include "wire/ether.h"
#include "wire/ipv4.h"

#include <sys/uio.h>

struct run_headers {
    struct ethernet_header ethernet;
    struct ipv4_header ip;
    struct udp_header udp;
} WIRE_LAYOUT;

/* The headers of a run on its way out. */
struct run {
    struct run_headers headers;
    uint64_t ip_sum; /* of the fields that do not change */
    uint64_t udp_sum;
    uint64_t id_key; /* zero until it is first aimed */
    uint32_t max_payload;
    uint8_t port;
    bool device_sums_udp;
};

/* Makes the template, and needs no lock. False unless it is IPv4 unicast, on an untagged port. */
bool run_prepare(struct run *run, const struct interface *interface, const struct packet *meta,
                 uint16_t source_port, uint16_t destination_port);

/* Before each use: brings its MAC addresses up to date. False if the link or the neighbour is not
 * there, or if datagrams must be sorted. */
bool run_aim(struct engine *engine, struct run *run, const struct packet *meta);

/* Makes a fresh mbuf the frame for one payload, and adds it to the port's backlog. */
void run_output_one(struct engine *engine, const struct run *run, struct rte_mbuf *frame,
                    const struct iovec *payload);

/* Sends up to BURST payloads of at most `max_payload` bytes. False, and none, if there is no room.
 */
bool run_output(struct engine *engine, const struct run *run, const struct iovec *payloads,
                unsigned count);

/*
 * The same after port_make_room(), for mbufs that hold a payload with room around it for the
 * headers and any padding. Returns the sum of their UDP lengths.
 */
uint64_t run_output_in_place(struct engine *engine, const struct run *run, struct rte_mbuf **mbufs,
                             unsigned count);

/* Sends a raw socket's whole packets as far as they have one next hop. Returns how many, perhaps
 * none. */
unsigned run_output_hdrincl(struct engine *engine, struct rte_mbuf **mbufs, unsigned count);
