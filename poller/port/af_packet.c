/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/af_packet.h"

#include "poller/port/attachment.h"
#include "poller/port/kernel.h"
#include "poller/port/tpacket.h"

#include <linux/if_packet.h>
#include <rte_ether.h>
#include <stdlib.h>

enum { FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN };

/* All that comes in, and what the kernel sends to many. */
static const struct sock_filter wanted[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 2),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

int af_packet_prepare(struct device *device, struct problem *problem)
{
    int result = kernel_link_prepare(device, AF_PACKET, MAX_MTU, problem);

    if (result < 0)
        return result;
    device->frame_room =
        (uint16_t)RTE_MAX(RTE_ALIGN_CEIL(device->kernel.mtu + FRAME_OVERHEAD, RTE_CACHE_LINE_SIZE),
                          (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    device->kernel.max_mtu =
        RTE_MIN((unsigned)device->frame_room - FRAME_OVERHEAD, (unsigned)MAX_MTU);
    device->tpacket = aligned_alloc(alignof(struct tpacket), sizeof(*device->tpacket));
    if (!device->tpacket)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    memset(device->tpacket, 0, sizeof(*device->tpacket));
    return 0;
}

int af_packet_open(struct device *device, struct rte_mempool *pool, struct problem *problem)
{
    (void)problem;
    device->tpacket->pool = pool;
    device->port->tpacket = device->tpacket;
    return 0;
}

int af_packet_attach(struct device *device, struct problem *problem)
{
    struct tpacket_options options = {.queues = device->settings->queues,
                                      .filter = {RTE_DIM(wanted), (struct sock_filter *)wanted},
                                      .hears_host = true,
                                      .defragments = true};
    int result = tpacket_open(device->tpacket, &device->kernel, device->tpacket->pool, &options);

    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its rings (%s); each takes 2 MiB",
                       strerror(-result));
    for (unsigned i = 0; i < options.queues; i++)
        attachment_set_signal(device, i, device->tpacket->queues[i].socket);
    return 0;
}

void af_packet_detach(struct device *device)
{
    tpacket_close(device->tpacket);
}

/* The kernel unbinds the socket when the interface is deleted, or leaves the namespace. */
bool af_packet_is_attached(struct device *device)
{
    struct sockaddr_ll bound = {0};

    getsockname(device->tpacket->queues[0].socket, (struct sockaddr *)&bound,
                &(socklen_t){sizeof(bound)});
    return bound.sll_ifindex == (int)device->kernel.index;
}

void af_packet_disown(struct device *device)
{
    tpacket_disown(device->tpacket);
    kernel_link_release(device);
}

void af_packet_release(struct device *device)
{
    if (device->tpacket)
        tpacket_close(device->tpacket);
    free(device->tpacket);
    kernel_link_release(device);
}
