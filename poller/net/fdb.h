/* SPDX-License-Identifier: BSD-3-Clause */
/* The forwarding database: which remote each MAC address of an overlay is behind. */
#pragma once

#include "poller/shm/engine.h"

/* NULL if the address is unknown, or its entry has expired. */
const struct fdb_entry *fdb_lookup(struct engine *engine, uint8_t interface,
                                   const struct mac_address *mac);

/* Learns from a frame of `mac` that arrived inside `outer`, and tells the other engines. */
void fdb_learn(struct engine *engine, const struct tunnel *tunnel, const struct mac_address *mac,
               const struct packet *outer);

/* Records what another engine has learnt. */
void fdb_insert(struct engine *engine, const struct fdb_entry *entry);
