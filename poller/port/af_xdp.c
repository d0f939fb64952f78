/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/af_xdp.h"

#include "poller/base/clock.h"
#include "poller/port/attachment.h"
#include "poller/port/kernel.h"
#include "poller/port/xdp.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel frees a queue some time after its socket has closed. */
enum { QUEUE_RELEASE_MS = 100 };

/* When this process last closed such a socket. Any other's is gone by the time an EAL starts. */
static uint64_t released_at_ns;

int af_xdp_prepare(struct device *device, struct problem *problem)
{
    int result = xdp_claim(device, problem);

    if (result == 0 && device->settings->queues > 1)
        return PROBLEM(problem, EINVAL, "queues",
                       "net_af_xdp is used with one; for more, write xdp:%s", device->kernel.name);
    if (result == 0 && device->kernel.details.is_bond)
        return PROBLEM(problem, EINVAL, "device",
                       "net_af_xdp would drop a bond's traffic; write xdp:%s", device->kernel.name);
    /* Copy mode, as in xdp/queues.c, unless the string itself asks otherwise. */
    if (!strstr(device->settings->device, ",force_copy="))
        snprintf(device->devargs, sizeof(device->devargs), "%s,force_copy=1",
                 device->settings->device);
    return result;
}

static bool is_driver_socket(int fd)
{
    int domain = 0;
    socklen_t size = sizeof(domain);

    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_XDP;
}

/* The first such socket whose inode is not among the `known`. -1 if there is none. */
static int find_socket(const struct kernel_link *link, ino_t *inode)
{
    DIR *fds = opendir("/proc/self/fd");
    int found = -1;

    for (const struct dirent *entry; fds && found < 0 && (entry = readdir(fds)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;

        if (!is_driver_socket(fd) || fstat(fd, &status) < 0)
            continue;
        found = fd;
        *inode = status.st_ino;
        for (unsigned i = 0; i < link->known_count; i++)
            if (link->known[i] == status.st_ino)
                found = -1;
    }
    if (fds)
        closedir(fds);
    return found;
}

/* DPDK does not tell which socket the driver opens. It is the one that appears after this. */
void af_xdp_opening(struct device *device)
{
    struct kernel_link *link = &device->kernel;
    ino_t inode;

    if (clock_monotonic_ns() - released_at_ns < (uint64_t)QUEUE_RELEASE_MS * US_PER_MS * NS_PER_US)
        sleep_us((uint64_t)QUEUE_RELEASE_MS * US_PER_MS);
    program_quieten_libraries(true);
    while (link->known_count < RTE_DIM(link->known) && find_socket(link, &inode) >= 0)
        link->known[link->known_count++] = inode;
}

int af_xdp_started(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    unsigned queues = kernel_link_queues(link).receiving;

    program_mark_drivers(link);
    program_quieten_libraries(false);
    if (queues > 1)
        log_warning("%s has %u receive queues and only the first is read; write xdp:%s", link->name,
                    queues, link->name);
    rtnl_get_link(link->netlink, link->index, &link->details);
    link->drivers_program = link->details.xdp_program;
    link->drivers_socket = find_socket(link, &link->drivers_inode);
    if (link->drivers_socket < 0)
        return PROBLEM(problem, ENOENT, "device", "cannot find the driver's socket; mount /proc");
    kernel_link_keep_from_children(link->drivers_socket);
    return attachment_open(device, problem);
}

bool af_xdp_is_attached(struct device *device)
{
    const struct kernel_link *link = &device->kernel;

    return xsk_is_bound(link->drivers_socket) &&
           link->details.xdp_program == link->drivers_program && link->mtu <= link->max_mtu;
}

/* The driver's socket and program cannot be made anew, only used again. */
int af_xdp_attach(struct device *device, struct problem *problem)
{
    if (!af_xdp_is_attached(device))
        return PROBLEM(
            problem, ENOTSUP, "device",
            "net_af_xdp cannot follow what has been done to %s; restart, or write xdp:%s",
            device->kernel.name, device->kernel.name);
    attachment_set_signal(device, 0, device->kernel.drivers_socket);
    return 0;
}

void af_xdp_closing(struct device *device)
{
    (void)device;
    program_quieten_libraries(true);
}

/* DPDK 22.11 leaves its socket open, and with it the interface's queue taken. */
void af_xdp_disown(struct device *device)
{
    const struct kernel_link *link = &device->kernel;
    struct stat status;

    if (fstat(link->drivers_socket, &status) == 0 && S_ISSOCK(status.st_mode) &&
        status.st_ino == link->drivers_inode)
        close(link->drivers_socket);
    kernel_link_release(device);
}

void af_xdp_release(struct device *device)
{
    program_quieten_libraries(false);
    if (device->kernel.drivers_socket >= 0)
        released_at_ns = clock_monotonic_ns();
    af_xdp_disown(device);
}
