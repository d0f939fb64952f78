/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp.h"

#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"
#include "poller/port/tpacket.h"
#include "poller/shm/pool.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/ndp.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <rte_ethdev.h>
#include <stdlib.h>

enum {
    FRAME_OVERHEAD = XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN,
    /* The kernel frees a queue some time after its last socket has closed. */
    BUSY_PAUSE_US = 10000,
    BUSY_TRIES_TO_GO_ON = 30,
    BUSY_TRIES_TO_FAIL = 100,
};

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
    device->xdp = calloc(1, sizeof(*device->xdp));
    if (!device->xdp)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    device->xdp->program.link = -1;
    result = count_queues(device, MAX_XDP_QUEUES, problem);
    if (result < 0)
        return result;
    device->buffers = queues_plan(&device->xdp->queues, (unsigned)result, device->settings->queues);
    return 0;
}

/*
 * A client that is stopped, or makes no call, keeps the sockets of an earlier attachment, and so
 * their queues. Without an XDP program they serve nobody, and the port goes on without the queues.
 */
static int bind_queues(struct device *device)
{
    struct kernel_link *link = &device->kernel;

    rtnl_get_link(link->netlink, link->index, &link->details);

    bool may_go_on = !link->details.xdp_program;
    int tries = may_go_on ? BUSY_TRIES_TO_GO_ON : BUSY_TRIES_TO_FAIL;
    int result;

    while ((result = queues_bind(&device->xdp->queues, device->port, link)) == -EBUSY &&
           --tries > 0)
        sleep_us(BUSY_PAUSE_US);
    if (result != -EBUSY || !may_go_on)
        return result;
    log_notice("another process still has AF_XDP sockets on %s; until it closes them, port%u is "
               "slower",
               link->name, device->index);
    return 0;
}

static int open_sockets(struct device *device, struct problem *problem)
{
    const struct port *port = device->port;
    struct xdp_port *xdp = device->xdp;
    bool has_copies = !device->settings->is_shared;
    struct tpacket_options packets = {
        .filter = {has_copies ? RTE_DIM(copies_filter) : 0, (struct sock_filter *)copies_filter}};
    int count = count_queues(device, queues_most(&xdp->queues), problem);

    if (count < 0)
        return count;

    int result = queues_open(&xdp->queues, port, (unsigned)count);

    if (result == 0)
        result = bind_queues(device);
    if (result == 0 && (result = queues_fill(port)) == 0)
        device->buffers_held = port->rings->xdp_count * port->rings->rx_size;
    xdp->program.rules->lacks_queues = !port->rings->is_bound;
    if (result == 0 && (has_copies || !port->rings->is_bound))
        result = tpacket_open(port, &device->kernel, &packets);
    if (result == 0)
        result = queues_make_sets(port);
    if (result < 0)
        return PROBLEM(problem, -result, "device", "cannot open its queues (%s); %s",
                       strerror(-result), device->driver->failure_hint);
    return 0;
}

static int xdp_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                    struct problem *problem)
{
    struct xdp_port *xdp = device->port->xdp = device->xdp;

    interface->mac = kernel_link_source_mac(device);
    program_capture_logs(true);

    int result = program_load(&xdp->program, &device->kernel, problem);

    program_capture_logs(false);
    if (result < 0)
        return result;
    xdp->program.rules->has_copies = !device->settings->is_shared;
    return attachment_open(device, pool, problem);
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
    struct port_rings *rings = device->port->rings;
    int result = claim_interface(link, problem);

    program_capture_logs(true);
    if (result == 0)
        result = program_check(link, problem);
    if (result == 0)
        result = open_sockets(device, problem);
    if (result == 0 && !device->settings->is_trial) /* attaching may reset the device */
        result = program_attach(&xdp->program, link, files_of(device->port)->fds, rings->xdp_count,
                                problem);
    program_capture_logs(false);
    rings->is_generic = xdp->program.rules->is_generic;
    return result == 0 && would_leak(device) ? kernel_link_master_error(link, problem) : result;
}

static void xdp_detach(struct device *device)
{
    program_capture_logs(true);
    program_detach(&device->xdp->program);
    program_capture_logs(false);
    queues_close(&device->xdp->queues, device->port);
    tpacket_missed(device->port);
}

static bool xdp_is_attached(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    return (xdp->queues.bound == 0 || xsk_is_bound(files_of(device->port)->fds[0])) &&
           program_is_attached(&xdp->program, &device->kernel) &&
           kernel_link_queues(&device->kernel).receiving <= device->port->rings->xdp_count &&
           !would_leak(device);
}

static bool xdp_link_is_up(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    tpacket_clear_errors(device->port);
    if (xdp->program.rules->lacks_queues &&
        queues_bind(&xdp->queues, device->port, &device->kernel) == 0) {
        xdp->program.rules->lacks_queues = false;
        log_notice("port%u has the queues of %s", device->index, device->kernel.name);
    }
    return kernel_link_is_up(device);
}

static void xdp_read_counters(const struct device *device, struct rte_eth_stats *counters)
{
    counters->imissed =
        queues_missed(&device->xdp->queues, device->port) + tpacket_missed(device->port);
    counters->oerrors = attachment_refused(device);
}

static void xdp_disown(struct device *device)
{
    port_files_disown(close_fd);
    close_fd(&device->xdp->program.link);
    kernel_link_release(device);
}

static void xdp_close(struct device *device)
{
    if (device->xdp) {
        attachment_close(device);
        program_release(&device->xdp->program);
        free(device->xdp);
    }
    kernel_link_release(device);
}

const struct driver xdp_driver = {
    .name = "xdp",
    .scheme = XDP_SCHEME,
    .failure_hint = XDP_HINT,
    .io = PORT_IO_XDP,
    .kernel_backed = true,
    .gapless_pool = true,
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
