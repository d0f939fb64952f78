/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/pci.h"

#include "poller/base/dpdk.h"
#include "poller/port/ethdev.h"
#include "poller/port/nic.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* The kernel drivers beside or through which DPDK can work. */
static const char *const usable_drivers[] = {
    "vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core", "mlx5_core", "mana",
};

bool pci_driver_is_usable(const char *driver)
{
    for (size_t i = 0; i < RTE_DIM(usable_drivers); i++)
        if (strcmp(driver, usable_drivers[i]) == 0)
            return true;
    return false;
}

int pci_name(const char *device, char name[PCI_PRI_STR_SIZE])
{
    struct rte_pci_addr address;
    int length = (int)strcspn(device, ",)");

    if ((size_t)snprintf(name, PCI_PRI_STR_SIZE, "%.*s", length, device) >= PCI_PRI_STR_SIZE ||
        dpdk.rte_pci_addr_parse(name, &address) != 0)
        return -EINVAL;
    dpdk.rte_pci_device_name(&address, name, PCI_PRI_STR_SIZE);
    return 0;
}

const char *pci_next_member(const char *text, char name[PCI_PRI_STR_SIZE])
{
    while ((text = strpbrk(text, "=(")) != NULL)
        if (pci_name(++text, name) == 0)
            return text;
    return NULL;
}

/* The last component of what a link in the device's sysfs folder points to; empty if none. */
static const char *read_link(const char *name, const char *link, char target[PATH_MAX])
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", name, link);

    ssize_t length = readlink(path, target, PATH_MAX - 1);

    target[length > 0 ? length : 0] = '\0';
    return basename(target);
}

int numa_node_in(const char *folder)
{
    char path[PATH_MAX];
    char text[16] = "";

    snprintf(path, sizeof(path), "%s/numa_node", folder);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_known = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && text[0] != '-';

    if (fd >= 0)
        close(fd);
    return is_known ? (int)strtol(text, NULL, 10) : SOCKET_ID_ANY;
}

int pci_node(const char *name)
{
    char folder[sizeof("/sys/bus/pci/devices/") + PCI_PRI_STR_SIZE];

    snprintf(folder, sizeof(folder), "/sys/bus/pci/devices/%s", name);
    return numa_node_in(folder);
}

int pci_check_binding(const char *name, struct problem *problem)
{
    char target[PATH_MAX];
    char group[PATH_MAX];

    if (read_link(name, "subsystem", target)[0] == '\0')
        return PROBLEM(problem, ENODEV, "device",
                       "there is no such PCI device; \"lspci -D\" lists them");

    const char *driver = read_link(name, "driver", target);

    if (!pci_driver_is_usable(driver))
        return PROBLEM(problem, ENODEV, "device",
                       "it is bound to %s; run \"dpdk-devbind.py --bind=vfio-pci %s\"",
                       driver[0] ? driver : "no driver", name);
    if (strcmp(driver, "vfio-pci") != 0)
        return 0;

    snprintf(group, sizeof(group), "/dev/vfio/%s", read_link(name, "iommu_group", target));
    if (access(group, R_OK | W_OK) < 0 && errno == EACCES)
        return PROBLEM(problem, EACCES, "device",
                       "no permission to use %s; run as root, or make this user its owner", group);
    return 0;
}

static int pci_prepare(struct device *device, struct problem *problem)
{
    const char *text = device->settings->device;
    char name[PCI_PRI_STR_SIZE];

    if (pci_name(text, name) < 0)
        return 0; /* none was named */
    snprintf(device->devargs, sizeof(device->devargs), "%s%s", name, text + strcspn(text, ","));
    device->pci_node = pci_node(name);
    return pci_check_binding(name, problem);
}

const struct driver pci_driver = {
    .name = "pci",
    .failure_hint =
        "check its binding with dpdk-devbind.py --status, and that no other program uses it",
    .multi_process = true,
    .on_pci = true,
    .is_nic = true,
    .uses_iova = true,
    .try_interrupt = true,
    .descriptors = 1024,
    .buffers = 2048,
    .prepare = pci_prepare,
    .open = nic_open,
    .link_is_up = ethdev_link_is_up,
    .read_counters = ethdev_read_counters,
    .close = nic_close,
};
