/* SPDX-License-Identifier: BSD-3-Clause */
/* Wrapping and unwrapping the frames of overlay interfaces. All of these need the engine's lock. */
#pragma once

#include "poller/shm/engine.h"

/* What a frame gains on a link of this family. */
unsigned vxlan_overhead(enum ip_family family);

/* Whether a datagram's frames for `mac` can go now. NULL: only ask the ports. */
bool vxlan_is_ready(struct engine *engine, const struct interface *interface,
                    const struct mac_address *mac);

/* Consumes a frame. The mbuf's `hash.usr` stands for its flow. */
void vxlan_output(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame);
