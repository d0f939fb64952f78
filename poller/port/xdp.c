/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp.h"

#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/kernel.h"
#include "poller/shm/pool.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/ndp.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <rte_ethdev.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { FRAME_OVERHEAD = XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN };

/* The kernel has taken any VLAN tag off before this runs. */
static const struct sock_filter copies_filter[] = {
    /* Sockets in a fanout group get what is sent, whatever they have asked for. */
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 14, 0),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1 << 24, 11, 0), /* the group bit */
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC >> 16, 0, 2),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC & 0xffff, 8, 0),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ethernet_header, type)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_ARP, 6, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHER_TYPE_IPV6, 0, 6),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + offsetof(struct ipv6_header, next_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_ICMPV6, 0, 4),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + sizeof(struct ipv6_header)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_SOLICITATION, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NDP_ADVERTISEMENT, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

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
    int result =
        kernel_link_prepare(device, AF_XDP, AF_XDP_MAX_FRAME_ROOM - overhead, overhead, problem);

    if (result == 0)
        result = claim_interface(link, problem);
    return result == 0 ? program_check(link, problem) : result;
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

static int xdp_prepare(struct device *device, struct problem *problem)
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

/*
 * Sleepers wait on the engine's sockets themselves where they can. A socket in an epoll set costs
 * the kernel a wake-up callback for each frame in either direction, even while nobody sleeps.
 */
static int set_signals(const struct device *device, unsigned engine)
{
    const struct xdp_port *xdp = device->xdp;
    const struct xdp_queues *queues = &xdp->queues;
    bool has_several = engine + queues->engines < queues->count;
    int set = has_several ? epoll_create1(EPOLL_CLOEXEC) : -1;
    int result = has_several && set < 0 ? -errno : 0;

    for (unsigned i = engine; i < queues->count && result == 0; i += queues->engines) {
        struct epoll_event event = {.events = EPOLLIN};

        kernel_link_keep_from_children(queues->fds[i]);
        if (has_several && epoll_ctl(set, EPOLL_CTL_ADD, queues->fds[i], &event) < 0)
            result = -errno;
    }
    if (result == 0)
        attachment_set_signal(device, engine, 0, has_several ? set : queues->fds[engine]);
    if (xdp->copies.count > 0)
        attachment_set_signal(device, engine, 1, xdp->copies.queues[engine].socket);
    close_fd(&set);
    return result;
}

static int open_sockets(struct device *device, struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;
    struct xdp_queues *queues = &xdp->queues;
    struct tpacket_options copies = {
        .queues = queues->engines,
        .filter = {RTE_DIM(copies_filter), (struct sock_filter *)copies_filter}};
    int count = count_queues(device, queues_most(queues), problem);

    if (count < 0)
        return count;

    int result = queues_open(queues, &device->kernel, (unsigned)count);

    if (result == 0)
        device->buffers_held = queues->count * queues->ring_size;
    if (result == 0 && !device->settings->is_shared)
        result = tpacket_open(&xdp->copies, &device->kernel, &copies);
    for (unsigned engine = 0; engine < queues->engines && result == 0; engine++)
        result = set_signals(device, engine);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its queues (%s); %s",
                       strerror(-result), device->driver->failure_hint);
    return 0;
}

static int xdp_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                    struct problem *problem)
{
    struct xdp_port *xdp = device->port->xdp = device->xdp;

    xdp->queues.pool = xdp->copies.pool = pool;
    interface->mac = kernel_link_source_mac(device);
    program_capture_logs(true);

    int result = program_load(&xdp->program, &device->kernel, problem);

    program_capture_logs(false);
    if (result < 0)
        return result;
    xdp->program.rules->has_copies = !device->settings->is_shared;
    return attachment_open(device, xdp->program.rules->has_copies ? 2 : 1, problem);
}

/* In generic mode the program readdresses our frames, and a bridge would flood them. */
static bool would_leak(const struct device *device)
{
    return device->kernel.details.master && device->xdp->program.rules->is_generic;
}

static int xdp_attach(struct device *device, struct problem *problem)
{
    struct xdp_port *xdp = device->xdp;
    struct kernel_link *link = &device->kernel;
    int result = claim_interface(link, problem);

    program_capture_logs(true);
    if (result == 0)
        result = program_check(link, problem);
    if (result == 0)
        result = open_sockets(device, problem);
    if (result == 0 && !device->settings->is_trial) /* attaching may reset the device */
        result = program_attach(&xdp->program, link, xdp->queues.fds, xdp->queues.count, problem);
    program_capture_logs(false);
    return result == 0 && would_leak(device) ? kernel_link_master_error(link, problem) : result;
}

static void xdp_detach(struct device *device)
{
    program_capture_logs(true);
    program_detach(&device->xdp->program);
    queues_close(&device->xdp->queues);
    program_capture_logs(false);
    tpacket_close(&device->xdp->copies);
}

static bool xdp_is_attached(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    return xsk_is_bound(xdp->queues.fds[0]) &&
           program_is_attached(&xdp->program, &device->kernel) &&
           kernel_link_queues(&device->kernel).receiving <= xdp->queues.count &&
           !would_leak(device);
}

static bool xdp_link_is_up(struct device *device)
{
    tpacket_clear_errors(&device->xdp->copies);
    return kernel_link_is_up(device);
}

static void xdp_read_counters(const struct device *device, struct rte_eth_stats *counters)
{
    counters->imissed = queues_missed(&device->xdp->queues) + tpacket_missed(&device->xdp->copies);
    counters->oerrors = queues_refused(&device->xdp->queues);
}

static void xdp_disown(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    for (unsigned i = 0; i < xdp->queues.count; i++)
        close_fd(&xdp->queues.fds[i]);
    tpacket_disown(&xdp->copies);
    close_fd(&xdp->program.link);
    kernel_link_release(device);
}

static void xdp_close(struct device *device)
{
    if (device->xdp) {
        xdp_detach(device);
        program_release(&device->xdp->program);
        free(device->xdp);
    }
    kernel_link_release(device);
}

const struct driver xdp_driver = {
    .name = "xdp",
    .scheme = "xdp:",
    .failure_hint = XDP_HINT,
    .io = PORT_IO_XDP,
    .kernel_backed = true,
    .gapless_pool = true,
    .can_share = true,
    .prepare = xdp_prepare,
    .open = xdp_open,
    .attach = xdp_attach,
    .detach = xdp_detach,
    .is_attached = xdp_is_attached,
    .link_is_up = xdp_link_is_up,
    .read_counters = xdp_read_counters,
    .disown = xdp_disown,
    .close = xdp_close,
};
