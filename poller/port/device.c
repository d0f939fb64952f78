/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/device.h"

#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/port/attachment.h"
#include "poller/port/ethdev.h"
#include "poller/port/kernel.h"
#include "poller/port/nic.h"
#include "poller/port/pci.h"

#include <pthread.h>
#include <rte_ethdev.h>

enum {
    /* Header, two VLAN tags and the frame check sequence. */
    FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN,
    /* Many NICs round their buffers down to this. */
    NIC_BUFFER_UNIT = 1024,
};

static bool starts_with(const char *text, const char *prefix)
{
    return prefix && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

const struct driver *driver_for(const char *device)
{
    const struct driver *named[] = {&xdp_driver, &af_xdp_driver, &af_packet_driver, &memif_driver};
    char address[PCI_PRI_STR_SIZE];

    for (size_t i = 0; i < RTE_DIM(named); i++)
        if (starts_with(device, named[i]->scheme) || starts_with(device, named[i]->dpdk_prefix))
            return named[i];
    return device[0] == '\0' || pci_name(device, address) == 0 ? &pci_driver : &vdev_driver;
}

int device_prepare(struct device *device, unsigned index, const struct port_settings *settings,
                   const char *private_dir, struct problem *problem)
{
    const struct driver *driver = driver_for(settings->device);
    unsigned mtu = settings->mtu ? settings->mtu : DEFAULT_MTU;

    *device = (struct device){
        .settings = settings,
        .driver = driver,
        .index = index,
        .private_dir = private_dir,
        .mtu = (uint16_t)mtu,
        .frame_room = (uint16_t)RTE_MAX(RTE_ALIGN_CEIL(mtu + FRAME_OVERHEAD, NIC_BUFFER_UNIT),
                                        (unsigned)RTE_MBUF_DEFAULT_DATAROOM),
        .pci_node = SOCKET_ID_ANY,
        .uses_pci = driver->on_pci,
        .buffers = driver->buffers * settings->queues,
        .kernel = {.control = -1, .promiscuity = -1, .claim = -1},
    };
    if (starts_with(settings->device, driver->scheme)) {
        device->target = settings->device + strlen(driver->scheme);
        device->target += strspn(device->target, " ");
    }
    snprintf(device->devargs, sizeof(device->devargs), "%s", settings->device);
    problem->port = index;
    return driver->prepare ? driver->prepare(device, problem) : 0;
}

int device_node(const struct device *device)
{
    if (device->driver->kernel_backed)
        return kernel_link_node(&device->kernel);

    int id = device->driver->on_pci ? ethdev_find(device) : -ENODEV;

    return id < 0 ? device->pci_node : dpdk.rte_eth_dev_socket_id((uint16_t)id);
}

int device_open(struct device *device, struct rte_mempool *pool, struct port *port,
                struct interface *interface, struct problem *problem)
{
    device->port = port;
    port->link = LINK_STARTING;
    port->attached = !device->driver->disconnect && !device->settings->is_trial;
    store_relaxed(&port->io, device->driver->io);
    *interface = (struct interface){
        .trusts_unfinished_sums = device->driver->kernel_backed,
        .is_shared = device->settings->is_shared,
        .mtu = device->mtu,
    };
    problem->port = device->index;
    log_forget_cause();
    return device->driver->open(device, pool, interface, problem);
}

/* Drivers add up registers that a read clears, and sockets come and go. */
static pthread_mutex_t counters_lock = PTHREAD_MUTEX_INITIALIZER;

void device_read_counters(const struct device *device, struct rte_eth_stats *counters)
{
    int cancel_state;

    *counters = (struct rte_eth_stats){0};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&counters_lock);
    device->driver->read_counters(device, counters);
    pthread_mutex_unlock(&counters_lock);
    pthread_setcancelstate(cancel_state, NULL);
}

int device_attach(struct device *device, struct problem *problem)
{
    pthread_mutex_lock(&counters_lock);

    int result = attachment_take(device, problem);

    pthread_mutex_unlock(&counters_lock);
    return result;
}

void device_detach(struct device *device)
{
    pthread_mutex_lock(&counters_lock);
    attachment_drop(device);
    pthread_mutex_unlock(&counters_lock);
}

int device_reset(struct device *device, struct mac_address *mac, struct problem *problem)
{
    pthread_mutex_lock(&counters_lock);

    int result = nic_reset(device, mac, problem);

    pthread_mutex_unlock(&counters_lock);
    return result;
}

void device_close(struct device *device)
{
    if (device->driver)
        device->driver->close(device);
    *device = (struct device){0};
}
