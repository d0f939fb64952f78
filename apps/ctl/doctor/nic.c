/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/doctor/nic.h"

#include "apps/ctl/doctor/host.h"
#include "apps/ctl/doctor/sysfs.h"
#include "poller/port/pci.h"

#include <libgen.h>
#include <unistd.h>

#define DEVICE "/sys/bus/pci/devices/%s"

enum { CLASS_ETHERNET = 0x0200, CLASS_BRIDGE = 0x0604 };

static long class_of(const char *address)
{
    return sysfs_number(DEVICE "/class", address) >> 8;
}

/* By sysfs, since dpdk-devbind.py is a package of its own, and needs Python. */
static void prescribe_binding(const char *address, const char *driver)
{
    report_remedy("(%scd " DEVICE
                  " && echo vfio-pci >driver_override && %s%s%secho %s >subsystem/drivers_probe)",
                  sysfs_has("/sys/bus/pci/drivers/vfio-pci") ? "" : "modprobe vfio-pci && ",
                  address, driver[0] ? "echo " : "", driver[0] ? address : "",
                  driver[0] ? " >driver/unbind && " : "", address);
}

/* The name of a kernel interface of the NIC's that is up, or empty. Virtio's lie one deeper. */
static const char *busy_interface(const char *address, char name[NAME_MAX])
{
    name[0] = '\0';
    for (int depth = 0; depth < 2; depth++) {
        glob_t found = sysfs_find(DEVICE "/%snet/*", address, depth ? "virtio*/" : "");

        for (size_t i = 0; i < found.gl_pathc; i++)
            if (sysfs_number("%s/flags", found.gl_pathv[i]) & IFF_UP)
                snprintf(name, NAME_MAX, "%s", basename(found.gl_pathv[i]));
        globfree(&found);
    }
    return name;
}

static void report_wrong_driver(const char *address, const char *driver)
{
    char interface[NAME_MAX];

    if (busy_interface(address, interface)[0])
        report("driver", VERDICT_FAULT,
               "%s is bound to %s, and is up as %s: the command cuts off whatever uses that, and "
               "device = xdp:%s would not",
               address, driver, interface, interface);
    else
        report("driver", VERDICT_FAULT, "%s is bound to %s", address,
               driver[0] ? driver : "no driver");
    prescribe_binding(address, driver);
}

static void report_no_iommu(enum verdict verdict)
{
    report("iommu", verdict,
           "there is none, and vfio-pci needs one: turn VT-d or AMD-Vi on in the firmware, and "
           "reboot after the command");
    report_remedy(
        "sed -i 's/^GRUB_CMDLINE_LINUX=\"/&intel_iommu=on iommu=pt /' /etc/default/grub && "
        "update-grub");
}

/* VFIO takes a group only if the kernel drives none of its devices. */
static void check_group(const char *address, const char *group)
{
    glob_t mates = sysfs_find("/sys/kernel/iommu_groups/%s/devices/*", group);
    bool is_viable = true;

    for (size_t i = 0; i < mates.gl_pathc; i++) {
        const char *mate = basename(mates.gl_pathv[i]);
        char driver[NAME_MAX];

        sysfs_link(driver, DEVICE "/driver", mate);
        if (strcmp(mate, address) == 0 || !driver[0] || class_of(mate) == CLASS_BRIDGE ||
            strcmp(driver, "vfio-pci") == 0 || strcmp(driver, "pci-stub") == 0)
            continue;
        is_viable = false;
        report("iommu", VERDICT_FAULT,
               "%s shares group %s with %s, which the command takes from %s; or move the NIC to "
               "another slot",
               address, group, mate, driver);
        prescribe_binding(mate, driver);
    }
    globfree(&mates);
    if (is_viable)
        report("iommu", VERDICT_OK, "%s is in group %s", address, group);
}

static void check_iommu(const char *address, const char *group)
{
    if (group[0])
        check_group(address, group);
    else
        report_no_iommu(VERDICT_FAULT);
}

static void check_access(const char *group, size_t megabytes)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/dev/vfio/%s%s",
             sysfs_has("/dev/vfio/noiommu-%s", group) ? "noiommu-" : "", group);
    if (access(path, R_OK | W_OK) == 0) {
        report("permissions", VERDICT_OK, "this user can open %s", path);
    } else if (geteuid() != 0) {
        report("permissions", VERDICT_FAULT, "this user cannot open %s", path);
        report_remedy("chown %u %s", geteuid(), path);
    }
    check_lockable_memory(megabytes);
}

int check_nic(const char *address, size_t megabytes)
{
    char driver[NAME_MAX];
    char group[NAME_MAX];

    if (!sysfs_has(DEVICE, address)) {
        report("driver", VERDICT_FAULT, "there is no PCI device %s; \"lspci -D\" lists them",
               address);
        return -1;
    }
    sysfs_link(driver, DEVICE "/driver", address);
    sysfs_link(group, DEVICE "/iommu_group", address);

    bool is_usable = pci_driver_is_usable(driver);
    bool needs_vfio = !is_usable || strcmp(driver, "vfio-pci") == 0;

    if (needs_vfio)
        check_iommu(address, group);
    if (is_usable)
        report("driver", VERDICT_OK, "%s is bound to %s", address, driver);
    else
        report_wrong_driver(address, driver);
    if (needs_vfio && group[0])
        check_access(group, megabytes);
    return (int)sysfs_number(DEVICE "/numa_node", address);
}

int check_any_nic(size_t megabytes, enum verdict severity)
{
    glob_t devices = sysfs_find(DEVICE, "*");
    glob_t groups = sysfs_find("/sys/kernel/iommu_groups/*");
    char first[NAME_MAX] = "";
    char others[1024] = "";

    for (size_t i = 0; i < devices.gl_pathc && !first[0]; i++) {
        const char *address = basename(devices.gl_pathv[i]);
        char driver[NAME_MAX];

        if (class_of(address) != CLASS_ETHERNET)
            continue;
        if (pci_driver_is_usable(sysfs_link(driver, DEVICE "/driver", address)))
            snprintf(first, sizeof(first), "%s", address);
        else
            snprintf(others + strlen(others), sizeof(others) - strlen(others), " %.16s", address);
    }
    if (!first[0] && groups.gl_pathc == 0 && others[0])
        report_no_iommu(severity);
    if (!first[0])
        report("driver", severity, "no NIC is bound for DPDK; set device to xdp:IFACE%s%s",
               others[0] ? ", or to one of these and ask again with -c:" : "", others);
    globfree(&devices);
    globfree(&groups);
    return first[0] ? check_nic(first, megabytes) : -1;
}
