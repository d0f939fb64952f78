/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp/xdp.h"

#include "poller/pool.h"
#include "poller/port/kernel.h"
#include "poller/unix_socket.h"

#include <rte_ether.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { FRAME_OVERHEAD = XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN };

/* An abstract socket name belongs to a network namespace, and dies with its process. */
static int claim_interface(const struct kernel_link *link, struct problem *problem)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "udpdk-xdp-%u", link->index);
    if (bind(link->control, (struct sockaddr *)&name, sizeof(name)) == 0)
        return 0;
    return PROBLEM(problem, EBUSY, "device",
                   "another udpdk port has %s; stop that one, or choose another interface",
                   link->name);
}

int xdp_claim(struct device *device, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned overhead = FRAME_OVERHEAD + (device->settings->has_vlans ? RTE_VLAN_HLEN : 0);
    int result = kernel_link_prepare(device, AF_XDP, AF_XDP_MAX_FRAME_ROOM - overhead, problem);

    if (result == 0)
        result = claim_interface(link, problem);
    if (result == 0)
        result = program_check(link, problem);
    device->frame_room =
        (uint16_t)RTE_MAX(RTE_ALIGN_CEIL(link->mtu + overhead, RTE_CACHE_LINE_SIZE),
                          (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    return result;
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
    memset(device->xdp->signals, -1, sizeof(device->xdp->signals));
    memset(device->xdp->queues.fds, -1, sizeof(device->xdp->queues.fds));

    struct queue_counts counts = kernel_link_queues(&device->kernel);
    unsigned queues = counts.receiving;
    unsigned pairs = RTE_MIN(counts.receiving, counts.sending);

    if (queues > MAX_XDP_QUEUES)
        return PROBLEM(problem, EINVAL, "device",
                       "%s has %u receive queues; run \"ethtool -L %s combined %d\"",
                       device->kernel.name, queues, device->kernel.name, MAX_XDP_QUEUES);
    if (pairs < device->settings->queues)
        return PROBLEM(problem, EINVAL, "queues",
                       "%s has %u; lower queues, or run \"ethtool -L %s combined %u\"",
                       device->kernel.name, pairs, device->kernel.name, device->settings->queues);
    device->xdp->queues.count = queues;
    device->xdp->queues.engines = device->settings->queues;
    device->buffers = queues_buffers(&device->xdp->queues);
    return 0;
}

static int add_to_signal(int signal, int socket)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = socket};

    kernel_link_keep_from_children(socket);
    return signal < 0 || epoll_ctl(signal, EPOLL_CTL_ADD, socket, &event) == 0 ? 0 : -errno;
}

static int make_signal(struct xdp_port *xdp, struct port *port, unsigned engine)
{
    const struct xdp_queues *queues = &xdp->queues;
    bool has_copies = xdp->copies.count > 0;
    bool has_several = engine + queues->engines < queues->count || has_copies;
    int signal = xdp->signals[engine] = has_several ? epoll_create1(EPOLL_CLOEXEC) : -1;
    int result = has_several && signal < 0 ? -errno : 0;

    for (unsigned i = engine; i < queues->count && result == 0; i += queues->engines)
        result = add_to_signal(signal, queues->fds[i]);
    if (has_copies && result == 0)
        result = add_to_signal(signal, xdp->copies.queues[engine].socket);
    port->signal = SIGNAL_SOCKET;
    port->signal_fds[engine] = has_several ? signal : queues->fds[engine];
    return result;
}

static int open_sockets(struct device *device, struct rte_mempool *pool, struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;
    int result = queues_open(&xdp->queues, &device->kernel, pool);

    if (result == 0 && !device->settings->is_shared)
        result = copies_open(&xdp->copies, &device->kernel, pool, xdp->queues.engines);
    for (unsigned engine = 0; engine < xdp->queues.engines && result == 0; engine++)
        result = make_signal(xdp, device->port, engine);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its queues (%s); %s",
                       strerror(-result), device->driver->failure_hint);
    return 0;
}

int xdp_open(struct device *device, struct rte_mempool *pool, struct mac_address *mac,
             struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;

    xdp->program.is_trial = device->settings->is_trial;
    program_quieten_libraries(true);

    int result = open_sockets(device, pool, problem);

    if (result == 0)
        result = program_attach(&xdp->program, &device->kernel, xdp->queues.fds, xdp->queues.count,
                                problem);
    program_quieten_libraries(false);
    if (result == 0 && !device->settings->is_shared)
        result = kernel_link_open_filter(device, problem);
    if (result == 0)
        xdp->program.rules->has_copies = xdp->copies.count > 0;
    *mac = mac_is_station(&device->settings->mac) ? device->settings->mac
                                                  : kernel_link_mac(&device->kernel);
    device->port->xdp = xdp;
    return result;
}

bool xdp_link_is_up(struct device *device)
{
    tpacket_clear_errors(&device->xdp->copies);
    return kernel_link_is_up(device);
}

static void close_signals(struct xdp_port *xdp)
{
    for (unsigned engine = 0; engine < MAX_ENGINES; engine++)
        close_fd(&xdp->signals[engine]);
}

void xdp_disown(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    for (unsigned i = 0; i < xdp->queues.count; i++)
        close_fd(&xdp->queues.fds[i]);
    tpacket_disown(&xdp->copies);
    close_fd(&xdp->program.link);
    close_signals(xdp);
    kernel_link_release(device);
}

void xdp_release(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    if (xdp) {
        program_quieten_libraries(true);
        program_release(&xdp->program, &device->kernel);
        queues_close(&xdp->queues);
        program_quieten_libraries(false);
        tpacket_close(&xdp->copies);
        close_signals(xdp);
        free(xdp);
    }
    kernel_link_release(device);
}
