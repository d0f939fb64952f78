/* SPDX-License-Identifier: BSD-3-Clause */
/* What the kernel and an interface's driver can do for AF_XDP. Asking changes nothing. */
#pragma once

#include "poller/port/device.h"

/* Before Linux 6.3 a driver does not tell, and all but the first two are zero. */
struct xdp_features {
    bool multi_buffer;
    unsigned nic_ring_size; /* the descriptors of one receive queue */
    bool is_told;
    bool native;
    bool zero_copy;
    bool tx_checksum;
};

struct xdp_features xdp_read_features(const struct kernel_link *link);

/* Whether the kernel's AF_XDP takes a frame in several buffers. It needs CAP_NET_RAW to tell. */
bool xdp_has_multi_buffer(void);
