/* SPDX-License-Identifier: BSD-3-Clause */
/* The UEs' pools: which a network instance may use, and choosing an address from them. */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/table.h"

enum { ALL_POOLS = (1 << MAX_POOLS) - 1 };

/* A bit for each pool that serves the element's network instance. */
uint8_t pools_of_instance(const struct settings *settings, struct pfcp_ie instance);

/* A bit for each pool that has the address. */
static inline unsigned pools_with(const struct settings *settings, int family, const void *address)
{
    unsigned bits = 0;

    for (unsigned i = 0; i < settings->pool_count; i++)
        bits |= (unsigned)prefix_has(&settings->pools[i].prefix, family, address) << i;
    return bits;
}

/* Whether it is a pool's first host, which labs give to the UPF. */
bool pools_have_gateway(const struct settings *settings, int family, const void *address);

/* A free address, or /64, from the pools in `bits`, as table_ue_key() has it. Zero if there is
 * none. */
uint64_t pools_choose(const struct settings *settings, struct table *table, unsigned bits,
                      int family);
