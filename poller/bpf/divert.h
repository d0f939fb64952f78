/* SPDX-License-Identifier: BSD-3-Clause */
/* The destination that marks a frame which the XDP program passes to udpdk's packet sockets. */
#pragma once

#include <linux/types.h>

#define DIVERTED_MAC 0x02756470646bULL /* locally administered, and "udpdk" */

static inline __u8 diverted_mac_byte(int i)
{
    return (__u8)(DIVERTED_MAC >> 8 * (5 - i));
}

static inline int is_diverted(const __u8 destination[6])
{
    for (int i = 0; i < 6; i++)
        if (destination[i] != diverted_mac_byte(i))
            return 0;
    return 1;
}
