/* SPDX-License-Identifier: BSD-3-Clause */
/* UDP_GRO. */
#pragma once

#include "poller/shm/packet.h"

/* Chains equal datagrams that follow each other in one socket's burst. Returns the new count. */
unsigned gro_merge(struct rte_mbuf **mbufs, unsigned count);
