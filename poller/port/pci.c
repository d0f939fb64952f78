/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/pci.h"

#include <limits.h>
#include <rte_pci.h>
#include <unistd.h>

/* The kernel drivers beside or through which DPDK can work. */
static const char *const usable_drivers[] = {
    "vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core", "mlx5_core", "mana",
};

static bool parse_address(const char *device, struct rte_pci_addr *address)
{
    char text[PCI_PRI_STR_SIZE];
    int length = (int)strcspn(device, ",");

    return (size_t)snprintf(text, sizeof(text), "%.*s", length, device) < sizeof(text) &&
           rte_pci_addr_parse(text, address) == 0;
}

bool pci_is_address(const char *device)
{
    struct rte_pci_addr address;

    return parse_address(device, &address);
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

static int check_binding(const char *name, struct problem *problem)
{
    char target[PATH_MAX];
    char group[PATH_MAX];
    const char *driver = read_link(name, "driver", target);
    bool usable = false;

    for (size_t i = 0; i < RTE_DIM(usable_drivers); i++)
        usable |= strcmp(driver, usable_drivers[i]) == 0;
    if (!usable)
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

int pci_prepare(struct device *device, struct problem *problem)
{
    const char *text = device->settings->device;
    struct rte_pci_addr address;
    char name[PCI_PRI_STR_SIZE];
    char target[PATH_MAX];

    if (!parse_address(text, &address))
        return 0; /* none was named */

    rte_pci_device_name(&address, name, sizeof(name));
    snprintf(device->devargs, sizeof(device->devargs), "%s%s", name, text + strcspn(text, ","));
    if (read_link(name, "subsystem", target)[0] == '\0')
        return PROBLEM(problem, ENODEV, "device",
                       "there is no such PCI device; \"lspci -D\" lists them");
    return check_binding(name, problem);
}
