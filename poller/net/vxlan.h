/* SPDX-License-Identifier: BSD-3-Clause */
/* Encapsulating the frames of overlay interfaces. The functions that take an engine need its lock.
 */
#pragma once

#include "poller/shm/engine.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/vxlan.h"

enum {
    VXLAN_ENCAP_SIZE = sizeof(struct udp_header) + sizeof(struct vxlan_header),
    VXLAN_MAX_OUTER_HEADERS = sizeof(struct ethernet_header) + sizeof(struct vlan_tag) +
                              sizeof(struct ipv6_header) + VXLAN_ENCAP_SIZE,
};

/* What a frame gains on a link of this family. */
unsigned vxlan_overhead(enum ip_family family);

/* Whether a datagram's frames for `mac` can go now. NULL: only ask the ports. */
bool vxlan_is_ready(struct engine *engine, const struct interface *interface,
                    const struct mac_address *mac);

/* The hash that chooses the outer source port. `ports` is read only for a UDP socket's packet. */
uint32_t vxlan_flow(const struct packet *inner, const struct udp_header *ports);

/*
 * For a header template: writes the UDP and VXLAN headers in front of the `size` bytes of headers
 * at `frame`, and sets the outer packet's metadata. -EAGAIN unless the frame goes to one remote.
 */
int vxlan_write_outer(struct engine *engine, const struct interface *interface, uint8_t *frame,
                      size_t size, uint32_t flow, struct packet *outer);

/* Consumes a frame. The mbuf's `hash.usr` stands for its flow. */
void vxlan_output(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame);
