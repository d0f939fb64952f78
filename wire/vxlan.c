/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/vxlan.h"

#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

#include <netinet/ip.h>

enum { HAS_VNI = 1 << 27, IPV6_CLASS_SHIFT = 20 };

void vxlan_write(struct vxlan_header *header, uint32_t vni)
{
    *header = (struct vxlan_header){htonl(HAS_VNI), htonl(vni << 8)};
}

bool vxlan_read(const struct vxlan_header *header, uint32_t *vni)
{
    *vni = ntohl(header->vni) >> 8;
    return ntohl(header->flags) & HAS_VNI;
}

static bool has_header(const struct ethernet_header *frame, size_t length, uint16_t type,
                       size_t size)
{
    return length >= sizeof(*frame) + size && frame->type == htons(type);
}

static uint8_t class_of(const struct ethernet_header *frame, size_t length)
{
    const struct ipv4_header *v4 = (const void *)(frame + 1);
    const struct ipv6_header *v6 = (const void *)(frame + 1);

    if (has_header(frame, length, ETHER_TYPE_IPV4, sizeof(*v4)))
        return v4->tos;
    if (has_header(frame, length, ETHER_TYPE_IPV6, sizeof(*v6)))
        return (uint8_t)(ntohl(v6->version_class_flow) >> IPV6_CLASS_SHIFT);
    return 0;
}

uint8_t vxlan_outer_class(const void *frame, size_t length)
{
    uint8_t inner = class_of(frame, length);

    return IPTOS_ECN(inner) == IPTOS_ECN_CE ? IPTOS_DSCP(inner) | IPTOS_ECN_ECT0 : inner;
}

void vxlan_mark_congestion(void *frame, size_t length)
{
    struct ethernet_header *ethernet = frame;
    struct ipv4_header *v4 = (void *)(ethernet + 1);
    struct ipv6_header *v6 = (void *)(ethernet + 1);
    unsigned missing = IPTOS_ECN_CE - IPTOS_ECN(class_of(frame, length));

    if (missing == IPTOS_ECN_CE)
        return;
    if (ethernet->type == htons(ETHER_TYPE_IPV6)) {
        v6->version_class_flow |= htonl(IPTOS_ECN_CE << IPV6_CLASS_SHIFT);
    } else {
        /* The checksum is updated incrementally (RFC 1624), so that a wrong one stays wrong. */
        v4->tos |= IPTOS_ECN_CE;
        v4->checksum =
            checksum_finish((uint16_t)~v4->checksum + (uint64_t)htons((uint16_t)missing));
    }
}
