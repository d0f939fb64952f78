/* SPDX-License-Identifier: BSD-3-Clause */
/* VXLAN (RFC 7348), and what a tunnel needs to know of the frames in it. */
#pragma once

#include "wire/udp.h"

enum {
    VXLAN_PORT = 4789,
    VXLAN_MAX_VNI = 0xffffff,
    VXLAN_FIRST_SOURCE_PORT = 49152, /* RFC 7348, section 5 */
};

struct vxlan_header {
    uint32_t flags;
    uint32_t vni; /* in the upper three bytes */
} WIRE_LAYOUT;

void vxlan_write(struct vxlan_header *header, uint32_t vni);

/* False unless the header says that it has a VNI. Reserved bits are ignored. */
bool vxlan_read(const struct vxlan_header *header, uint32_t *vni);

/* The rest take the first `length` bytes of an Ethernet frame. */

/* The outer header's traffic class: the frame's DSCP and ECN, as Linux's "tos inherit" has it. */
uint8_t vxlan_outer_class(const void *frame, size_t length);

/* Passes an outer header's congestion mark on, if the packet can take one (RFC 6040, 4.2). */
void vxlan_mark_congestion(void *frame, size_t length);
