/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Exact drop rules in the instance's NICs. A NIC gets a rule only if it will count it too, and
 * drops only what the engine would. For any thread of the owner.
 */
#pragma once

#include "poller/bpf/rules.h"
#include "poller/shm/port.h"

/* A port has the rules from when it has started until it stops. Their counts outlast that. */
void nic_drops_attach(struct port *port);
void nic_drops_detach(struct port *port);

bool nic_drops_have_ports(void);

/* The key has a destination port, if it has a TEID or a VNI. Rules beyond the first 256 are
 * ignored. */
void nic_drops_add(const struct drop_key *key, uint32_t rule, uint32_t priority);
void nic_drops_remove(uint32_t rule);

/* Removes all. */
void nic_drops_forget(void);

/* Only rules of at least this priority are in the NICs. */
void nic_drops_set_floor(uint32_t floor);

/* Brings each port's `dropped_by_rules` up to date. */
void nic_drops_collect(void);

/* Adds what the NICs have dropped for the rule. Returns whether any has it. */
bool nic_drops_count(uint32_t rule, uint64_t *packets, uint64_t *bytes);
