/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp.h"

#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/kernel.h"
#include "poller/shm/pool.h"

#include <rte_ether.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { FRAME_OVERHEAD = XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN };

/* An abstract socket name belongs to a network namespace, and dies with its process. */
static int claim_interface(struct kernel_link *link, struct problem *problem)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    if (link->claimed == link->index)
        return 0;
    close_fd(&link->claim);
    link->claim = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "udpdk-xdp-%u", link->index);
    link->claimed =
        bind(link->claim, (struct sockaddr *)&name, sizeof(name)) == 0 ? link->index : 0;
    if (link->claimed)
        return 0;
    return PROBLEM(problem, EBUSY, "device",
                   "another udpdk port has %s; stop that one, or choose another interface",
                   link->name);
}

int xdp_claim(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    unsigned overhead = FRAME_OVERHEAD + (device->settings->has_vlans ? RTE_VLAN_HLEN : 0);
    int result = kernel_link_prepare(device, AF_XDP, AF_XDP_MAX_FRAME_ROOM - overhead, problem);

    if (result == 0)
        result = claim_interface(link, problem);
    if (result == 0)
        result = program_check(link, problem);
    device->frame_room =
        (uint16_t)RTE_MAX(RTE_ALIGN_CEIL(link->mtu + overhead, RTE_CACHE_LINE_SIZE),
                          (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    link->max_mtu = device->frame_room - overhead;
    return result;
}

/* Returns how many receive queues the interface has, or a negative errno. */
static int count_queues(const struct device *device, unsigned most, struct problem *problem)
{
    const char *name = device->kernel.name;
    struct queue_counts counts = kernel_link_queues(&device->kernel);
    unsigned pairs = RTE_MIN(counts.receiving, counts.sending);

    if (counts.receiving > most)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has %u receive queues; run \"ethtool -L %s combined %u\"", name,
                       counts.receiving, name, most);
    if (pairs < device->settings->queues)
        return PROBLEM(problem, EINVAL, "queues",
                       "%s has %u; lower queues, or run \"ethtool -L %s combined %u\"", name, pairs,
                       name, device->settings->queues);
    return (int)counts.receiving;
}

int xdp_prepare(struct device *device, struct problem *problem)
{
    int result = xdp_claim(device, problem);

    if (result < 0)
        return result;
    device->xdp = aligned_alloc(alignof(struct xdp_port), sizeof(*device->xdp));
    if (!device->xdp)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    memset(device->xdp, 0, sizeof(*device->xdp));
    device->xdp->program.link = -1;
    memset(device->xdp->queues.fds, -1, sizeof(device->xdp->queues.fds));
    device->xdp->queues.engines = device->settings->queues;
    device->xdp->queues.mark = (uint16_t)(RTE_MAX_ETHPORTS + device->index);
    result = count_queues(device, MAX_XDP_QUEUES, problem);
    if (result < 0)
        return result;
    device->buffers = queues_plan(&device->xdp->queues, (unsigned)result);
    return 0;
}

static int add_to_signal(int signal, int socket)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = socket};

    kernel_link_keep_from_children(socket);
    return signal < 0 || epoll_ctl(signal, EPOLL_CTL_ADD, socket, &event) == 0 ? 0 : -errno;
}

/* The engine's socket, or an epoll set if it has several. */
static int make_signal(const struct device *device, unsigned engine)
{
    const struct xdp_port *xdp = device->xdp;
    const struct xdp_queues *queues = &xdp->queues;
    bool has_copies = xdp->copies.count > 0;
    bool has_several = engine + queues->engines < queues->count || has_copies;
    int set = has_several ? epoll_create1(EPOLL_CLOEXEC) : -1;
    int result = has_several && set < 0 ? -errno : 0;

    for (unsigned i = engine; i < queues->count && result == 0; i += queues->engines)
        result = add_to_signal(set, queues->fds[i]);
    if (has_copies && result == 0)
        result = add_to_signal(set, xdp->copies.queues[engine].socket);
    if (result == 0)
        attachment_set_signal(device, engine, has_several ? set : queues->fds[engine]);
    close_fd(&set);
    return result;
}

static int open_sockets(struct device *device, struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;
    struct xdp_queues *queues = &xdp->queues;
    int count = count_queues(device, queues_most(queues), problem);

    if (count < 0)
        return count;

    int result = queues_open(queues, &device->kernel, (unsigned)count);

    if (result == 0)
        device->buffers_held = queues->count * queues->ring_size;
    if (result == 0 && !device->settings->is_shared)
        result = copies_open(&xdp->copies, &device->kernel, queues->pool, queues->engines);
    for (unsigned engine = 0; engine < queues->engines && result == 0; engine++)
        result = make_signal(device, engine);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its queues (%s); %s",
                       strerror(-result), device->driver->failure_hint);
    return 0;
}

int xdp_open(struct device *device, struct rte_mempool *pool, struct problem *problem)
{
    struct xdp_port *xdp = device->port->xdp = device->xdp;

    xdp->queues.pool = pool;
    program_quieten_libraries(true);

    int result = program_load(&xdp->program, &device->kernel, problem);

    program_quieten_libraries(false);
    if (result == 0)
        xdp->program.rules->has_copies = !device->settings->is_shared;
    return result;
}

/* In generic mode the program readdresses our frames, and a bridge would flood them. */
static bool would_leak(const struct device *device)
{
    return device->kernel.details.master && device->xdp->program.rules->is_generic;
}

int xdp_attach(struct device *device, struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;
    struct kernel_link *link = &device->kernel;
    int result = claim_interface(link, problem);

    program_quieten_libraries(true);
    if (result == 0)
        result = program_check(link, problem);
    if (result == 0)
        result = open_sockets(device, problem);
    if (result == 0 && !device->settings->is_trial) /* attaching may reset the device */
        result = program_attach(&xdp->program, link, xdp->queues.fds, xdp->queues.count, problem);
    program_quieten_libraries(false);
    return result == 0 && would_leak(device) ? kernel_link_blame_master(link, problem) : result;
}

void xdp_detach(struct device *device)
{
    program_quieten_libraries(true);
    program_detach(&device->xdp->program);
    queues_close(&device->xdp->queues);
    program_quieten_libraries(false);
    tpacket_close(&device->xdp->copies);
}

bool xdp_is_attached(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    return xsk_is_bound(xdp->queues.fds[0]) &&
           program_is_attached(&xdp->program, &device->kernel) &&
           kernel_link_queues(&device->kernel).receiving <= xdp->queues.count &&
           !would_leak(device);
}

bool xdp_link_is_up(struct device *device)
{
    tpacket_clear_errors(&device->xdp->copies);
    return kernel_link_is_up(device);
}

void xdp_disown(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    for (unsigned i = 0; i < xdp->queues.count; i++)
        close_fd(&xdp->queues.fds[i]);
    tpacket_disown(&xdp->copies);
    close_fd(&xdp->program.link);
    kernel_link_release(device);
}

void xdp_release(struct device *device)
{
    if (device->xdp) {
        xdp_detach(device);
        program_release(&device->xdp->program);
        free(device->xdp);
    }
    kernel_link_release(device);
}
