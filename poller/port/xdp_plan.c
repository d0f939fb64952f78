/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_plan.h"

#include "poller/shm/pool.h"

#include <linux/bpf.h>
#include <rte_ether.h>

enum {
    RING_SIZE = 2048,
    /* Many queues get shorter RX rings. */
    LEAST_RING_SIZE = 512,
    ALL_RINGS_SIZE = 4096,
    POOL_QUEUES = 8,
    /* Unless it is asked for, zero copy may take 128 MB beside the shared buffers. */
    ZERO_COPY_BUFFERS = 32768,
    /* Drivers fill their rings in batches, and hold a frame's first buffers until it is whole. */
    NIC_SLACK = 4 * BURST,
};

static unsigned rx_ring_size(unsigned count)
{
    return RTE_MIN(RTE_MAX(rte_align32prevpow2(ALL_RINGS_SIZE / count), (uint32_t)LEAST_RING_SIZE),
                   (uint32_t)RING_SIZE);
}

unsigned xdp_frame_overhead(const struct port_settings *settings)
{
    return XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN + (settings->has_vlans ? RTE_VLAN_HLEN : 0);
}

static bool wants_zero_copy(const struct port_settings *settings, unsigned buffers)
{
    return settings->zero_copy == ZERO_COPY_AUTO
               ? !settings->guards_host_traffic && buffers <= ZERO_COPY_BUFFERS
               : settings->zero_copy == ZERO_COPY_ON;
}

struct xdp_plan xdp_plan(const struct device *device, const struct xdp_features *features,
                         unsigned count)
{
    const struct kernel_link *link = &device->kernel;
    bool is_jumbo = device->frame_room > RTE_MBUF_DEFAULT_DATAROOM;
    bool is_native = !link->details.is_bond && (features->native || !features->is_told);
    unsigned nic_buffers = RTE_ALIGN_CEIL(features->nic_ring_size + NIC_SLACK, BURST);
    struct xdp_plan plan = {
        .modes = is_native ? PORT_NATIVE_XDP : PORT_GENERIC_XDP,
        .mtu = link->max_mtu,
        .pool_queues = RTE_MIN(count, RTE_MAX(device->settings->queues, (unsigned)POOL_QUEUES)),
        .staging_chunk = is_jumbo ? XDP_CHUNK_SIZE : RTE_MBUF_DEFAULT_DATAROOM,
    };

    if (is_jumbo && features->multi_buffer)
        plan.modes |= PORT_MULTI_BUFFER;
    else
        plan.mtu = RTE_MIN(plan.mtu, AF_XDP_MAX_FRAME_ROOM - xdp_frame_overhead(device->settings));
    /* A virtual interface has no interrupts to wait for. */
    if (is_native && !link->details.is_virtual)
        plan.modes |= PORT_BUSY_POLL;
    /* In many kernels, ice and i40e overwrite the end of a multi-buffer frame's first chunk. */
    if (is_native && features->zero_copy && !is_jumbo &&
        wants_zero_copy(device->settings, count * (rx_ring_size(count) + nic_buffers))) {
        plan.modes |= PORT_ZERO_COPY | (features->tx_checksum ? PORT_TX_CHECKSUM : 0);
        plan.nic_ring_size = features->nic_ring_size;
        plan.pool_queues = count;
        plan.nic_buffers = nic_buffers;
    } else {
        plan.modes |= PORT_COPY;
    }
    plan.pool_buffers = plan.pool_queues * (rx_ring_size(count) + plan.nic_buffers);
    plan.staging_buffers = (count - plan.pool_queues) * rx_ring_size(count);
    return plan;
}

unsigned xdp_plan_most_queues(const struct xdp_plan *plan)
{
    return RTE_MIN(
        RTE_MAX(plan->pool_buffers / BURST, plan->pool_queues + plan->staging_buffers / BURST),
        (unsigned)MAX_XDP_QUEUES);
}

unsigned xdp_plan_rings(const struct xdp_plan *plan, unsigned modes, unsigned count,
                        struct port_rings *rings)
{
    unsigned further = count - RTE_MIN(count, plan->pool_queues);
    unsigned staged = further * BURST <= plan->staging_buffers ? further : 0;

    if (further > 0 && (modes & PORT_ZERO_COPY))
        modes = (modes & ~(PORT_ZERO_COPY | PORT_TX_CHECKSUM)) | PORT_COPY;
    rings->xdp_count = count;
    rings->set_count = RTE_MIN(count - rings->engines, rings->engines);
    rings->pool_queues = count - staged;
    rings->whole_queues = modes & PORT_MULTI_BUFFER ? 0 : rings->pool_queues;

    unsigned for_nic = modes & PORT_ZERO_COPY ? plan->nic_buffers : 0;
    unsigned share = plan->pool_buffers / rings->pool_queues - for_nic;

    if (staged > 0)
        share = RTE_MIN(share, plan->staging_buffers / staged);
    rings->rx_size = RTE_MIN(rx_ring_size(count), rte_align32prevpow2(share));
    rings->fill_size = rings->rx_size + for_nic;
    rings->staging_size = (size_t)rings->rx_size * plan->staging_chunk;
    return modes;
}
