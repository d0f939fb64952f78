/* SPDX-License-Identifier: BSD-3-Clause */
/* Any device string that no other driver knows. Some stand for NICs: a bond, failsafe, netvsc. */
#include "poller/port/ethdev.h"
#include "poller/port/nic.h"
#include "poller/port/pci.h"

/* Hyper-V's device, by its UUID. Its VF comes and goes. */
static bool is_netvsc(const char *device)
{
    enum { UUID_LENGTH = 36 };

    return strspn(device, "0123456789abcdefABCDEF-") == UUID_LENGTH;
}

static int vdev_prepare(struct device *device, struct problem *problem)
{
    const char *text = device->settings->device;
    char name[PCI_PRI_STR_SIZE];
    int result = 0;

    if (strstr(text, "vmbus:") == text)
        snprintf(device->devargs, sizeof(device->devargs), "%s", text + strlen("vmbus:"));
    device->uses_pci = device->finds_members = is_netvsc(device->devargs);
    while (result == 0 && (text = pci_next_member(text, name)) != NULL) {
        /* Each member has rings of its own. */
        device->buffers +=
            device->uses_pci ? device->driver->buffers * device->settings->queues : 0;
        device->uses_pci = true;
        device->pci_node = pci_node(name);
        result = pci_check_binding(name, problem);
    }
    return result;
}

const struct driver vdev_driver = {
    .name = "other",
    .failure_hint =
        "write a PCI address, xdp:IFACE, packet:IFACE, memif:PATH or a DPDK device string",
    .io = PORT_IO_CANCELLABLE,
    .is_nic = true,
    .uses_iova = true,
    .try_interrupt = true,
    .descriptors = 1024,
    .buffers = 2048,
    .prepare = vdev_prepare,
    .open = nic_open,
    .link_is_up = ethdev_link_is_up,
    .read_counters = ethdev_read_counters,
    .close = nic_close,
};
