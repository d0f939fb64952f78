/* SPDX-License-Identifier: BSD-3-Clause */
/* The section [app] of udpdk-upf's file. docs/upf.md is the reference. */
#pragma once

#include "apps/common/ip.h"

#include <net/if.h>

enum { MAX_POOLS = 4, MAX_WORKERS = 64 };

struct settings {
    in_addr_t n4;
    in_addr_t n3;
    char n6[IF_NAMESIZE]; /* empty: any interface */
    struct prefix pools[MAX_POOLS];
    unsigned pool_count;
    unsigned max_sessions;
    unsigned workers; /* at most */

    /* N6's interface, unless that has the address too: nothing for it may come from there. */
    unsigned barred_from_n4;
    unsigned barred_from_n3;
};

/* Reads the file, and starts udpdk from it. False after complaining. */
bool settings_start(const char *path, struct settings *settings);
