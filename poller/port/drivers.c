/* SPDX-License-Identifier: BSD-3-Clause */
/* What is special to each driver. */
#include "poller/port/af_packet.h"
#include "poller/port/af_xdp.h"
#include "poller/port/kernel.h"
#include "poller/port/memif.h"
#include "poller/port/pci.h"
#include "poller/port/xdp.h"

enum { DRIVER_PCI, DRIVER_OTHER, DRIVER_XDP, DRIVER_AF_XDP, DRIVER_PACKET, DRIVER_MEMIF };

#define XDP_HINT                                                                                   \
    "AF_XDP needs queues that no other program uses, and room under ulimit -l beside this user's " \
    "other programs; a packet: port needs neither"

static const struct driver drivers[] = {
    [DRIVER_PCI] =
        {
            .name = "pci",
            .failure_hint = "check its binding with dpdk-devbind.py --status, and that no other "
                            "program uses it",
            .multi_process = true,
            .on_pci = true,
            .uses_iova = true,
            .try_interrupt = true,
            .descriptors = 1024,
            .buffers = 2048,
            .prepare = pci_prepare,
        },
    [DRIVER_OTHER] =
        {
            .name = "other",
            .failure_hint =
                "write a PCI address, xdp:IFACE, packet:IFACE, memif:PATH or a DPDK device string",
            .rx_may_cancel = true,
            .tx_may_cancel = true,
            .uses_iova = true,
            .try_interrupt = true,
            .descriptors = 1024,
            .buffers = 2048,
        },
    [DRIVER_XDP] =
        {
            .name = "xdp",
            .scheme = "xdp:",
            .failure_hint = XDP_HINT,
            .kernel_backed = true,
            .gapless_pool = true,
            .can_share = true,
            .prepare = xdp_prepare,
            .open = xdp_open,
            .attach = xdp_attach,
            .detach = xdp_detach,
            .is_attached = xdp_is_attached,
            .link_is_up = xdp_link_is_up,
            .disown = xdp_disown,
            .release = xdp_release,
        },
    [DRIVER_AF_XDP] =
        {
            .name = "xdp",
            .dpdk_prefix = "net_af_xdp",
            .failure_hint = XDP_HINT,
            .kernel_backed = true,
            .gapless_pool = true, /* or the last buffers lie outside the UMEM, and get lost */
            .rx_may_cancel = true,
            .tx_may_cancel = true,
            .reaps_on_send = true,
            .descriptors = 2048,
            .buffers = 4096,
            .prepare = af_xdp_prepare,
            .opening = af_xdp_opening,
            .started = af_xdp_started,
            .attach = af_xdp_attach,
            .is_attached = af_xdp_is_attached,
            .link_is_up = kernel_link_is_up,
            .closing = af_xdp_closing,
            .disown = af_xdp_disown,
            .release = af_xdp_release,
        },
    [DRIVER_PACKET] =
        {
            .name = "packet",
            .scheme = "packet:",
            .dpdk_prefix = "net_af_packet",
            .failure_hint = "AF_PACKET needs CAP_NET_RAW",
            .kernel_backed = true,
            .prepare = af_packet_prepare,
            .open = af_packet_open,
            .attach = af_packet_attach,
            .detach = af_packet_detach,
            .is_attached = af_packet_is_attached,
            .link_is_up = kernel_link_is_up,
            .disown = af_packet_disown,
            .release = af_packet_release,
        },
    [DRIVER_MEMIF] =
        {
            .name = "memif",
            .scheme = "memif:",
            .dpdk_prefix = "net_memif",
            .failure_hint = "check the device's arguments",
            .tx_may_cancel = true, /* it writes to the eventfd of a peer in interrupt mode */
            .multi_process = true,
            .descriptors = 1024,
            .prepare = memif_prepare,
            .link_fds = memif_link_fds,
            .link_is_up = memif_link_is_up,
            .disconnect = memif_disconnect,
            .disown = memif_disown,
            .release = memif_release,
        },
};

static bool starts_with(const char *text, const char *prefix)
{
    return prefix && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

const struct driver *driver_for(const char *device)
{
    for (size_t i = 0; i < RTE_DIM(drivers); i++)
        if (starts_with(device, drivers[i].scheme) || starts_with(device, drivers[i].dpdk_prefix))
            return &drivers[i];
    return &drivers[device[0] == '\0' || pci_is_address(device) ? DRIVER_PCI : DRIVER_OTHER];
}
