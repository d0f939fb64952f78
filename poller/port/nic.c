/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/nic.h"

#include "poller/base/dpdk.h"
#include "poller/port/ethdev.h"
#include "poller/port/nic_drops.h"

static int note_reset(uint16_t id, enum rte_eth_event_type event, void *device, void *unused)
{
    (void)id;
    (void)event;
    (void)unused;
    atomic_store(&((struct device *)device)->nic.needs_reset, true);
    return 0;
}

/* All of a gNB's traffic has the same addresses and ports, so only TEIDs can spread it. */
static void add_flows(struct device *device)
{
    struct port *port = device->port;

    device->nic.filters = (struct nic_filters){0};
    if (device->settings->queues > 1)
        port->modes = flow_hash_teids(port->id, device->nic.teid_flows) ? PORT_TEID_RSS
                                                                        : PORT_TEID_IN_SOFTWARE;
    nic_drops_attach(port);
}

static void remove_flows(struct device *device)
{
    nic_drops_detach(device->port);
    for (unsigned i = 0; i < TEID_FLOWS; i++)
        flow_destroy(device->port->id, &device->nic.teid_flows[i]);
}

int nic_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
             struct problem *problem)
{
    int result = ethdev_open(device, pool, interface, problem);

    if (result < 0 || device->settings->is_trial)
        return result;
    device->nic.pool = pool;
    dpdk.rte_eth_dev_callback_register(device->port->id, RTE_ETH_EVENT_INTR_RESET, note_reset,
                                       device);
    add_flows(device);
    return 0;
}

void nic_close(struct device *device)
{
    if (device->nic.pool) {
        remove_flows(device);
        while (dpdk.rte_eth_dev_callback_unregister(device->port->id, RTE_ETH_EVENT_INTR_RESET,
                                                    note_reset, device) == -EAGAIN)
            continue; /* it is running */
    }
    ethdev_close(device);
}

void nic_pause(struct device *device)
{
    remove_flows(device);
    ethdev_pause(device);
}

void nic_resume(struct device *device)
{
    ethdev_resume(device);
    if (device->port->attached)
        add_flows(device);
}

int nic_reset(struct device *device, struct mac_address *mac, struct problem *problem)
{
    remove_flows(device);

    int result = ethdev_reset(device, device->nic.pool, mac, problem);

    if (result == 0)
        add_flows(device);
    return result;
}
