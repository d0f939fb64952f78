/* SPDX-License-Identifier: BSD-3-Clause */
/* What a raw socket's packet needs in the place of a UDP header. `meta` is its dst's. */
#pragma once

#include "lib/socket/dst_request.h"

int raw_check(const struct packet *meta, const struct tx_message *message);

/* Whether a PACKET_HDRINCL packet passes that check, and needs no source address from us. */
bool raw_can_forward(const struct packet *meta, const struct tx_message *message);

/* For a checked packet with its metadata: sets the ICMPv6 checksum, or reads the header's TOS. */
void raw_finish(struct rte_mbuf *mbuf);
