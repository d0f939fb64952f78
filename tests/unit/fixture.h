/* SPDX-License-Identifier: BSD-3-Clause */
/* An EAL without devices, and a pool that every test must leave full. */
#pragma once

#include "poller/base/clock.h"
#include "poller/shm/packet.h"
#include "poller/shm/pool.h"
#include "tests/check.h"

extern struct rte_mempool *pool;

int start_eal(void **state);
int check_pool_is_full(void **state);

struct rte_mbuf *mbuf_with(const void *data, size_t length);

/* A different byte at each offset of a datagram, as far as a byte allows. */
void fill_pattern(uint8_t *data, size_t offset, size_t length);
void assert_pattern(const struct rte_mbuf *mbuf, size_t length);
