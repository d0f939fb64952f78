/* SPDX-License-Identifier: BSD-3-Clause */
/* The MTUs that routers have reported for the paths to some destinations (RFC 1191, RFC 8201). */
#pragma once

#include "poller/base/atomic.h"
#include "wire/address.h"

enum {
    MAX_PATHS = 1024,
    /* These two are Linux's defaults. A smaller IPv4 path is left to routers' fragmenting. */
    PATH_LIFETIME_MS = 600000,
    PATH_LEAST_IPV4_MTU = 552,
};

/* Written under the first engine's lock, and read without it. */
struct path_table {
    _Atomic uint32_t version; /* changes with any MTU, and with the kernel's routes */
    _Atomic uint32_t count;
    uint64_t seed;
    _Atomic uint64_t entries[MAX_PATHS]; /* 48 bits of the destination's hash, and the MTU */
    uint64_t learnt_at[MAX_PATHS];
};

/* As reported, so perhaps below PATH_LEAST_IPV4_MTU. UINT16_MAX if none was. */
unsigned path_mtu(const struct path_table *table, const struct ip_address *destination);

/* Ignores what is no lower than before. A full table forgets the oldest of a few. */
void path_lower_mtu(struct path_table *table, const struct ip_address *destination, uint32_t mtu,
                    uint64_t now);

/* Makes all threads work out their routes afresh. */
void path_outdate(struct path_table *table);

/* After a death amid a change. */
void path_repair(struct path_table *table);

void path_expire(struct path_table *table, uint64_t now);
