/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk tells its XDP program. Both map it, so a change needs no system call or privilege. */
#pragma once

#include <linux/types.h>

enum {
    RULES_MAX_ADDRESSES = 72,
    /* In `ports`, each address that the kernel has too has one of this many bits. */
    RULES_SHARED_BITS = 31,
};

/* In `ports`: a socket hears broadcast and multicast. */
#define RULES_GROUP_BIT (1U << RULES_SHARED_BITS)

struct xdp_rules {
    __u16 mac[3];
    __u16 address_count;
    struct rules_address {
        __u64 high; /* as in struct ip_address */
        __u64 low;
        __u32 vlan;
        __u32 bit; /* zero: all of its traffic is udpdk's */
    } addresses[RULES_MAX_ADDRESSES];
    __u32 ports[1 << 16]; /* by UDP port, in network byte order */
};
