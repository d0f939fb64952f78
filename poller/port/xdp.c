/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp.h"

#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/port/attachment.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"
#include "poller/port/tpacket.h"
#include "poller/shm/pool.h"
#include "wire/ether.h"
#include "wire/ipv6.h"
#include "wire/ndp.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <rte_ethdev.h>
#include <stdlib.h>
#include <unistd.h>

enum {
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

static const struct sock_filter diverted_filter[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 5, 0),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC >> 16, 0, 3),
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DIVERTED_MAC & 0xffff, 0, 1),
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

int xdp_claim(struct device *device, unsigned max_mtu, struct problem *problem)
{
    enum { CLAIM_WAIT_MS = 1000 };
    struct kernel_link *link = &device->kernel;
    int result =
        kernel_link_prepare(device, AF_XDP, max_mtu, xdp_frame_overhead(device->settings), problem);

    if (result != 0)
        return result;
    /* The instance of a daemon that has just been killed is still ending. */
    for (unsigned ms = 0; ms < CLAIM_WAIT_MS && claim_interface(link, &(struct problem){0}); ms++)
        sleep_us(1000);
    return claim_interface(link, problem) ?: program_check(link, problem);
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
    /* What AF_XDP cannot carry goes by the packet sockets, or on a shared port by the kernel. */
    unsigned max_mtu = device->settings->is_shared && !xdp_has_multi_buffer()
                           ? AF_XDP_MAX_FRAME_ROOM - xdp_frame_overhead(device->settings)
                           : MAX_MTU;
    int result = xdp_claim(device, max_mtu, problem);

    if (result == 0)
        result = count_queues(device, MAX_XDP_QUEUES, problem);
    if (result < 0)
        return result;

    struct xdp_features features = xdp_read_features(&device->kernel);
    struct xdp_plan plan = xdp_plan(device, &features, (unsigned)result);

    device->xdp = malloc(sizeof(*device->xdp));
    if (!device->xdp)
        return PROBLEM(problem, ENOMEM, "device", "out of memory");
    *device->xdp = (struct xdp_port){plan, features.is_told,
                                     .program = {plan.modes & PORT_MULTI_BUFFER, .link = -1}};
    device->modes = plan.modes;
    device->buffers = plan.pool_buffers + device->settings->queues * XDP_TX_RING_SIZE;
    device->needs_chunks = plan.modes & (PORT_ZERO_COPY | PORT_MULTI_BUFFER);
    device->memory = (size_t)plan.staging_buffers * plan.staging_chunk;
    return 0;
}

/*
 * A client that is stopped, or makes no call, keeps the sockets of an earlier attachment, and so
 * their queues. If they can receive nothing, the port may go on without the queues.
 */
static int bind_queues(struct device *device, bool may_go_on)
{
    struct kernel_link *link = &device->kernel;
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

/* Gives up the first of the modes that a kernel or a driver may refuse. False if none is left. */
static bool lower_modes(uint16_t *modes)
{
    if (*modes & PORT_TX_CHECKSUM)
        *modes &= ~PORT_TX_CHECKSUM;
    else if (*modes & PORT_ZERO_COPY)
        *modes ^= PORT_ZERO_COPY | PORT_COPY;
    else if (*modes & PORT_BUSY_POLL)
        *modes &= ~PORT_BUSY_POLL;
    else
        return false;
    return true;
}

static int fill_queues(struct device *device)
{
    const struct port_rings *rings = device->port->rings;

    device->buffers_held = rings->pool_queues * rings->fill_size;
    return queues_fill(device->port);
}

/*
 * In the best modes that work. A zero-copy NIC receives nothing from its bind until it has buffers.
 * But only the bind shows that earlier sockets, and so the buffers that they had, are free.
 */
static int open_queues(struct device *device, unsigned count, bool may_go_on)
{
    struct port *port = device->port;
    struct xdp_port *xdp = device->xdp;

    for (;;) {
        port->modes = (uint16_t)xdp_plan_rings(&xdp->plan, port->modes, count, port->rings);

        bool fills_first = (port->modes & PORT_ZERO_COPY) && device->buffers_held == 0;
        int result = queues_open(port);

        if (result == 0 && fills_first)
            result = fill_queues(device);
        if (result == 0)
            result = bind_queues(device, may_go_on);
        if (result == 0 && !fills_first)
            return fill_queues(device);
        if (result == 0 || result == -EBUSY || !lower_modes(&port->modes))
            return result;
        log_info("%s refuses a mode of AF_XDP (%s)", device->kernel.name, strerror(-result));
        xdp->queues.bound = 0;
        store_relaxed(&port->rings->is_bound, false);
        port_files_drop(port->number, close_fd);
    }
}

static int open_packet_sockets(const struct device *device)
{
    struct xdp_rules *rules = device->xdp->program.rules;
    struct tpacket_options options = {0};

    if (rules->has_own_address)
        options.filter =
            (struct sock_fprog){RTE_DIM(copies_filter), (struct sock_filter *)copies_filter};
    else if (rules->is_generic && device->xdp->sees_udp_gso)
        options.filter =
            (struct sock_fprog){RTE_DIM(diverted_filter), (struct sock_filter *)diverted_filter};
    rules->has_packet_sockets = options.filter.len > 0;
    rules->lacks_queues = !device->port->rings->is_bound;
    return rules->has_packet_sockets || rules->lacks_queues
               ? tpacket_open(device->port, &device->kernel, &options)
               : 0;
}

static int open_sockets(struct device *device, bool may_go_on, struct problem *problem)
{
    const struct port *port = device->port;
    const struct xdp_port *xdp = device->xdp;
    struct port_rings *rings = port->rings;
    int count = count_queues(device, xdp_plan_most_queues(&xdp->plan), problem);

    if (count < 0)
        return count;
    rings->staging = RTE_PTR_ALIGN_CEIL(xdp->staging, getpagesize());
    rings->longest = xdp->plan.mtu + RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN;
    rings->sends_as_is =
        rings->pool->elt_size < XDP_CHUNK_SIZE && !(xdp->plan.modes & PORT_TX_CHECKSUM);

    int result = open_queues(device, (unsigned)count, may_go_on);

    if (result == 0)
        result = open_packet_sockets(device);
    if (result == 0)
        result = queues_make_sets(port);
    if (result == 0)
        result = program_set_sockets(&xdp->program, files_of(port)->fds, rings->xdp_count);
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
    if (device->memory && !(xdp->staging = heap_alloc(device->memory + (size_t)getpagesize())))
        return PROBLEM(problem, ENOMEM, "device", "no memory is left for its queues");
    program_capture_logs(true);

    int result = program_load(&xdp->program, &device->kernel, problem);

    program_capture_logs(false);
    if (result < 0)
        return result;
    xdp->program.rules->has_own_address = !device->settings->is_shared;
    result = attachment_open(device, pool, problem);
    interface->sums_udp = device->port->modes & PORT_TX_CHECKSUM;
    return result;
}

/* A bridge would flood the frames that the program readdresses. */
static bool would_leak(const struct device *device)
{
    const struct xdp_rules *rules = device->xdp->program.rules;

    return device->kernel.details.master && (rules->is_generic || rules->misses_tags);
}

static bool nic_ring_has_grown(const struct device *device)
{
    return kernel_link_ring_size(&device->kernel) > device->xdp->plan.nic_ring_size;
}

/* Once the program is attached. A trial attaches none, and must not have the NIC's queues reset. */
static uint16_t modes_to_try(const struct device *device)
{
    const struct xdp_port *xdp = device->xdp;
    bool is_generic = xdp->program.rules->is_generic;
    unsigned modes = xdp->plan.modes & ~(PORT_NATIVE_XDP | PORT_GENERIC_XDP);

    if (is_generic || device->settings->is_trial)
        modes = (modes & PORT_MULTI_BUFFER) | PORT_COPY;
    else if ((modes & PORT_ZERO_COPY) && nic_ring_has_grown(device))
        modes = (modes & PORT_BUSY_POLL) | PORT_COPY;
    return (uint16_t)(modes | (is_generic ? PORT_GENERIC_XDP : PORT_NATIVE_XDP));
}

static void follow_tag_stripping(const struct device *device)
{
    struct xdp_rules *rules = device->xdp->program.rules;

    rules->misses_tags = device->settings->has_vlans &&
                         (rules->is_generic || kernel_link_strips_tags(&device->kernel));
}

static int xdp_attach(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    int result = claim_interface(link, problem);

    rtnl_get_link(link->netlink, link->index, &link->details);

    bool old_sockets_are_idle =
        !link->details.xdp_program && !(device->xdp->plan.modes & PORT_ZERO_COPY);

    program_capture_logs(true);
    if (result == 0)
        result = program_check(link, problem);
    if (result == 0 && !device->settings->is_trial) /* attaching may reset the device */
        result = program_attach(&device->xdp->program, link, problem);
    follow_tag_stripping(device);
    if (result == 0 && would_leak(device))
        result = kernel_link_master_error(link, problem);
    if (result == 0) {
        device->port->modes = modes_to_try(device);
        result = open_sockets(device, old_sockets_are_idle, problem);
    }
    program_capture_logs(false);
    return result;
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
           !would_leak(device) &&
           !((device->port->modes & PORT_ZERO_COPY) && nic_ring_has_grown(device));
}

static bool xdp_link_is_up(struct device *device)
{
    struct xdp_port *xdp = device->xdp;

    tpacket_clear_errors(device->port);
    follow_tag_stripping(device);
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
        /* Until the kernel has freed the queues, the NIC may write to the pool. */
        if (device->port && (device->port->modes & PORT_ZERO_COPY))
            sleep_us((uint64_t)BUSY_TRIES_TO_GO_ON * BUSY_PAUSE_US);
        program_release(&device->xdp->program);
        heap_free(device->xdp->staging);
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
