/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the XDP program's rules up with addresses and sockets. Under the engine's lock. */
#pragma once

#include "poller/bpf/host_table.h"
#include "poller/shm/shared.h"

/*
 * Tells of the addresses that the kernel has on an xdp: port's interface. On a shared one they are
 * the port's. On another, udpdk gets only its sockets' datagrams for an address that both have.
 */
void steering_set_addresses(struct shared *shared, unsigned port, const struct ip_prefix *kernels,
                            unsigned count);

/* `kernels` is the interface's MTU, which may have been raised beyond what AF_XDP carries. */
void steering_set_mtu(const struct port *port, unsigned kernels);

/* How many frames the programs have dropped for a rule. Needs no lock. */
uint64_t steering_dropped(const struct shared *shared);

/* Call it when the sockets in a slot of the L4 switch have changed. */
void steering_follow_port(const struct shared *shared, unsigned slot);

/* These do nothing for a port without a program. Both arrays are by host_flow_slot(). */

/* `translated` may be NULL. */
void steering_set_host_policy(const struct port *port, const struct host_table *table,
                              const uint8_t *translated);
void steering_add_translated(const struct port *port, uint32_t slot);

/* Adds the flows that have had an ICMP error, or `forgets` them. True if there are new ones. */
bool steering_read_errors(const struct port *port, uint8_t *has_errors, bool forgets);

/* Records that a flow is ours. False if that was done in this epoch. Needs no lock. */
bool steering_add_known(const struct port *port, const struct host_flow *flow);

/* Forgets the flows that were not recorded in the epoch that ends. Needs no lock. */
void steering_end_epoch(const struct port *port);
