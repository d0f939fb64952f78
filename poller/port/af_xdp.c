/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's af_xdp driver, for a device string that names it. It takes all of one queue's traffic. */
#include "poller/base/clock.h"
#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/ethdev.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"
#include "poller/port/xdp.h"
#include "poller/shm/pool.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel frees a queue some time after its socket has closed. */
enum { QUEUE_RELEASE_MS = 100 };

struct af_xdp_pmd {
    uint32_t program; /* the id of the driver's */
    int socket;
    ino_t inode;
    ino_t known[64]; /* the AF_XDP sockets that the process had before */
    unsigned known_count;
};

/* When this process last closed such a socket. Any other's is gone by the time an EAL starts. */
static uint64_t released_at_ns;

static int af_xdp_prepare(struct device *device, struct problem *problem)
{
    device->af_xdp = calloc(1, sizeof(*device->af_xdp));
    if (!device->af_xdp)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    device->af_xdp->socket = -1;

    const struct kernel_link *link = &device->kernel;
    int result =
        xdp_claim(device, AF_XDP_MAX_FRAME_ROOM - xdp_frame_overhead(device->settings), problem);

    if (result == 0 && link->mtu > link->max_mtu)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has an MTU of %u, and net_af_xdp takes %u; write xdp:%s", link->name,
                       link->mtu, link->max_mtu, link->name);
    if (result == 0 && device->settings->queues > 1)
        return PROBLEM(problem, EINVAL, "queues",
                       "net_af_xdp is used with one; for more, write xdp:%s", device->kernel.name);
    if (result == 0 && device->kernel.details.is_bond)
        return PROBLEM(problem, EINVAL, "device",
                       "net_af_xdp would drop a bond's traffic; write xdp:%s", device->kernel.name);
    /* Copy mode, unless the string asks otherwise: this driver has none of xdp_plan.h's care. */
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

/* The first such socket whose inode is not among the `known`. -ENOENT if there is none. */
static int find_socket(const struct af_xdp_pmd *pmd, ino_t *inode)
{
    DIR *fds = opendir("/proc/self/fd");
    int found = -ENOENT;

    for (const struct dirent *entry; fds && found < 0 && (entry = readdir(fds)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;

        if (!is_driver_socket(fd) || fstat(fd, &status) < 0)
            continue;
        found = fd;
        *inode = status.st_ino;
        for (unsigned i = 0; i < pmd->known_count; i++)
            if (pmd->known[i] == status.st_ino)
                found = -ENOENT;
    }
    if (fds)
        closedir(fds);
    return found;
}

/* A child must not keep the interface after us, by the socket or by a mapping of its rings. */
static void keep_from_children(const struct af_xdp_pmd *pmd)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char name[64];
    char line[512];

    fcntl(pmd->socket, F_SETFD, FD_CLOEXEC);
    snprintf(name, sizeof(name), " socket:[%ju]\n", (uintmax_t)pmd->inode);
    while (maps && fgets(line, sizeof(line), maps)) {
        void *start;
        void *end;

        if (strstr(line, name) && sscanf(line, "%p-%p", &start, &end) == 2)
            madvise(start, (size_t)((char *)end - (char *)start), MADV_DONTFORK);
    }
    if (maps)
        fclose(maps);
}

static int af_xdp_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                       struct problem *problem)
{
    struct af_xdp_pmd *pmd = device->af_xdp;
    struct kernel_link *link = &device->kernel;

    if (clock_monotonic_ns() - released_at_ns < (uint64_t)QUEUE_RELEASE_MS * NS_PER_MS)
        sleep_us((uint64_t)QUEUE_RELEASE_MS * US_PER_MS);
    /* DPDK does not tell which socket the driver opens. It is the one that appears after this. */
    while (pmd->known_count < RTE_DIM(pmd->known) && find_socket(pmd, &pmd->inode) >= 0)
        pmd->known[pmd->known_count++] = pmd->inode;
    program_capture_logs(true);

    int result = ethdev_open(device, pool, interface, problem);
    unsigned queues = kernel_link_queues(link).receiving;

    if (result < 0 || device->settings->is_trial)
        return result;
    program_mark_drivers(link);
    program_capture_logs(false);
    if (queues > 1)
        log_warning("%s has %u receive queues and only the first is read; write xdp:%s", link->name,
                    queues, link->name);
    rtnl_get_link(link->netlink, link->index, &link->details);
    pmd->program = link->details.xdp_program;
    pmd->socket = find_socket(pmd, &pmd->inode);
    if (pmd->socket < 0)
        return PROBLEM(problem, ENOENT, "device", "cannot find the driver's socket; mount /proc");
    keep_from_children(pmd);
    device->port->reaps_on_send = true;
    return attachment_open(device, NULL, problem);
}

static bool af_xdp_is_attached(struct device *device)
{
    const struct kernel_link *link = &device->kernel;

    return xsk_is_bound(device->af_xdp->socket) &&
           link->details.xdp_program == device->af_xdp->program && link->mtu <= link->max_mtu;
}

/* The driver's socket and program cannot be made anew, only used again. */
static int af_xdp_attach(struct device *device, struct problem *problem)
{
    if (!af_xdp_is_attached(device))
        return PROBLEM(
            problem, ENOTSUP, "device",
            "net_af_xdp cannot follow what has been done to %s; restart, or write xdp:%s",
            device->kernel.name, device->kernel.name);
    port_set_signal(device->port, 0, device->af_xdp->socket);
    return 0;
}

/* DPDK 22.11 leaves its socket open, and with it the interface's queue taken. */
static void af_xdp_disown(struct device *device)
{
    const struct af_xdp_pmd *pmd = device->af_xdp;
    struct stat status;

    if (fstat(pmd->socket, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == pmd->inode)
        close(pmd->socket);
    kernel_link_release(device);
}

static void af_xdp_close(struct device *device)
{
    if (!device->af_xdp)
        return;
    program_capture_logs(true);
    if (device->port)
        port_files_drop(device->port->number, close_fd);
    ethdev_close(device);
    program_capture_logs(false);
    if (device->af_xdp->socket >= 0)
        released_at_ns = clock_monotonic_ns();
    af_xdp_disown(device);
    free(device->af_xdp);
}

const struct driver af_xdp_driver = {
    .name = "xdp",
    .dpdk_prefix = "net_af_xdp",
    .failure_hint = XDP_HINT,
    .io = PORT_IO_CANCELLABLE,
    .kernel_backed = true,
    .gapless_pool = true, /* or the last buffers lie outside the UMEM, and get lost */
    .descriptors = 2048,
    .buffers = 4096,
    .prepare = af_xdp_prepare,
    .open = af_xdp_open,
    .attach = af_xdp_attach,
    .is_attached = af_xdp_is_attached,
    .link_is_up = kernel_link_is_up,
    .read_counters = ethdev_read_counters,
    .disown = af_xdp_disown,
    .close = af_xdp_close,
};
