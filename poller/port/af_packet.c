/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * packet:IFACE, on packet sockets of our own. DPDK's af_packet driver is not told what a sender has
 * left to a device, moves a flow between queues, counts no overflow, and needs CAP_NET_ADMIN.
 */
#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"
#include "poller/port/tpacket.h"

#include <linux/if_packet.h>
#include <rte_ethdev.h>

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

static int af_packet_prepare(struct device *device, struct problem *problem)
{
    return kernel_link_prepare(device, AF_PACKET, MAX_MTU, FRAME_OVERHEAD, problem);
}

static int af_packet_open(struct device *device, struct rte_mempool *pool,
                          struct interface *interface, struct problem *problem)
{
    interface->mac = kernel_link_source_mac(device);
    return attachment_open(device, pool, problem);
}

static int af_packet_attach(struct device *device, struct problem *problem)
{
    struct tpacket_options options = {.filter = {RTE_DIM(wanted), (struct sock_filter *)wanted},
                                      .sees_outgoing = true,
                                      .defragments = true};
    int result = tpacket_open(device->port, &device->kernel, &options);

    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its rings (%s); each takes 2 MiB",
                       strerror(-result));
    return 0;
}

static void af_packet_detach(struct device *device)
{
    tpacket_missed(device->port);
}

/* The kernel unbinds the socket when the interface is deleted, or leaves the namespace. */
static bool af_packet_is_attached(struct device *device)
{
    struct sockaddr_ll bound = {0};

    getsockname(packet_socket_of(device->port, 0), (struct sockaddr *)&bound,
                &(socklen_t){sizeof(bound)});
    return bound.sll_ifindex == (int)device->kernel.index;
}

static void af_packet_read_counters(const struct device *device, struct rte_eth_stats *counters)
{
    counters->imissed = tpacket_missed(device->port);
    counters->oerrors = attachment_refused(device);
}

static void af_packet_disown(struct device *device)
{
    port_files_disown(close_fd);
    kernel_link_release(device);
}

static void af_packet_close(struct device *device)
{
    attachment_close(device);
    kernel_link_release(device);
}

const struct driver af_packet_driver = {
    .name = "packet",
    .scheme = "packet:",
    .dpdk_prefix = "net_af_packet",
    .failure_hint = "AF_PACKET needs CAP_NET_RAW",
    .io = PORT_IO_PACKET,
    .kernel_backed = true,
    .prepare = af_packet_prepare,
    .open = af_packet_open,
    .attach = af_packet_attach,
    .detach = af_packet_detach,
    .is_attached = af_packet_is_attached,
    .link_is_up = kernel_link_is_up,
    .read_counters = af_packet_read_counters,
    .disown = af_packet_disown,
    .close = af_packet_close,
};
