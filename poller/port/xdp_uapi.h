/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of Linux's AF_XDP interface that are newer than the oldest headers we build with. */
#pragma once

#include <linux/if_xdp.h>
#include <stdint.h>

/* Multi-buffer, of Linux 6.6. */
enum { XSK_BIND_MULTI_BUFFER = 1 << 4, XSK_DESC_CONTINUES = 1 << 0 };

/* Transmit metadata, as of Linux 6.11. */
enum {
    XSK_UMEM_HAS_METADATA = 1 << 2,
    XSK_DESC_HAS_METADATA = 1 << 1,
    XSK_METADATA_CHECKSUM = 1 << 1,
};

/* It lies just before the frame. */
struct xsk_metadata {
    uint64_t flags;
    uint16_t checksum_start;
    uint16_t checksum_offset;
    uint32_t unused[3];
};

/* struct xdp_umem_reg, whose padding has become a field. */
struct xsk_umem_request {
    uint64_t address;
    uint64_t length;
    uint32_t chunk_size;
    uint32_t headroom;
    uint32_t flags;
    uint32_t metadata_size;
};

/* The generic netlink family "netdev", of Linux 6.3. */
enum { NETDEV_GET_DEVICE = 1 };

enum netdev_attribute {
    NETDEV_INDEX = 1,
    NETDEV_XDP_FEATURES = 3,
    NETDEV_XSK_FEATURES = 6,
};

enum { NETDEV_HAS_XDP = 1 << 0, NETDEV_HAS_ZERO_COPY = 1 << 3, NETDEV_HAS_TX_CHECKSUM = 1 << 1 };
