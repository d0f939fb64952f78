/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/tpacket.h"

#include "poller/base/unix_socket.h"
#include "poller/port/files.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    RING_BYTES = 2 << 20,
    SLOT_OVERHEAD = 128, /* the slot's header, virtio's and Ethernet's */
    LEAST_SLOT_SIZE = 2048,
    SLOT_UNIT = 256,
    /* For frames that do not fit a slot, and for those that wait in the interface's queue. */
    SOCKET_BUFFER_BYTES = 4 << 20,
};

static int set_option(int socket, int name, int value)
{
    return setsockopt(socket, SOL_PACKET, name, &value, sizeof(value));
}

static int set_filter(int socket, const struct sock_fprog *filter)
{
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, filter, sizeof(*filter));
}

/* Without CAP_NET_ADMIN, as far as the host's limit allows. */
static void enlarge_buffer(int socket, int forced, int limited)
{
    int bytes = SOCKET_BUFFER_BYTES;

    if (setsockopt(socket, SOL_SOCKET, forced, &bytes, sizeof(bytes)) < 0)
        setsockopt(socket, SOL_SOCKET, limited, &bytes, sizeof(bytes));
}

/* A block is a whole number of pages, with no gap after its last slot. */
static struct tpacket_req lay_out(unsigned mtu)
{
    unsigned slot =
        RTE_MAX(RTE_ALIGN_CEIL(mtu + SLOT_OVERHEAD, SLOT_UNIT), (unsigned)LEAST_SLOT_SIZE);
    unsigned per_block = (unsigned)getpagesize() / SLOT_UNIT;
    unsigned blocks = RTE_MAX(RING_BYTES / (slot * per_block), 1U);

    return (struct tpacket_req){slot * per_block, blocks, slot, blocks * per_block};
}

/* It takes nothing yet: until they have joined one group, each socket would get every frame. */
static int open_queue(const struct port *port, const struct kernel_link *link, bool sees_outgoing)
{
    struct tpacket_req layout = lay_out(link->mtu);
    struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = (int)link->index};
    int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

    port->rings->slot_size = layout.tp_frame_size;
    port->rings->slot_count = layout.tp_frame_nr;
    if (fd < 0 || set_filter(fd, &(struct sock_fprog){1, &nothing}) < 0 ||
        set_option(fd, PACKET_IGNORE_OUTGOING, !sees_outgoing) < 0 ||
        set_option(fd, PACKET_VERSION, TPACKET_V2) < 0 || set_option(fd, PACKET_VNET_HDR, 1) < 0 ||
        set_option(fd, PACKET_COPY_THRESH, 1) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &layout, sizeof(layout)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        int error = errno;

        close_fd(&fd);
        return -error;
    }
    enlarge_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF);
    enlarge_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF);
    return port_files_add(port->number, port->rings, fd);
}

/* By the flow's hash alone. Rolling over to a queue that has room would reorder the flow. */
static int join_fanout(const struct port *port, bool defragments)
{
    enum { ID_BITS = 16 };
    unsigned mode = PACKET_FANOUT_HASH | (defragments ? PACKET_FANOUT_FLAG_DEFRAG : 0);
    int first = packet_socket_of(port, 0);
    int group = (int)((mode | PACKET_FANOUT_FLAG_UNIQUEID) << ID_BITS);

    if (set_option(first, PACKET_FANOUT, group) < 0 ||
        getsockopt(first, SOL_PACKET, PACKET_FANOUT, &group, &(socklen_t){sizeof(group)}) < 0)
        return -errno;
    group = (int)(mode << ID_BITS | (uint16_t)group);
    for (unsigned i = 1; i < port->rings->packet_count; i++)
        if (set_option(packet_socket_of(port, i), PACKET_FANOUT, group) < 0)
            return -errno;
    return 0;
}

int tpacket_open(const struct port *port, const struct kernel_link *link,
                 const struct tpacket_options *options)
{
    struct port_rings *rings = port->rings;
    int result = 0;

    rings->packet_count = rings->engines;
    for (unsigned i = 0; i < rings->engines && result == 0; i++) {
        rings->cursors[i].next_slot = 0;
        rings->cursors[i].cut_at = 0;
        rings->cursors[i].long_frame[0] = NO_LONG_FRAME;
        result = open_queue(port, link, options->sees_outgoing);
    }
    if (result == 0 && rings->engines > 1)
        result = join_fanout(port, options->defragments);
    for (unsigned i = 0; i < rings->engines && result == 0 && options->filter.len > 0; i++)
        result = set_filter(packet_socket_of(port, i), &options->filter) < 0 ? -errno : 0;
    return result;
}

/* Fewer than there should be, after a failure to open them. */
static unsigned open_count(const struct port *port)
{
    unsigned files = files_of(port)->count;

    return RTE_MIN(files - RTE_MIN(files, port->rings->xdp_count), port->rings->packet_count);
}

void tpacket_clear_errors(const struct port *port)
{
    for (unsigned i = 0; i < open_count(port); i++)
        getsockopt(packet_socket_of(port, i), SOL_SOCKET, SO_ERROR, &(int){0},
                   &(socklen_t){sizeof(int)});
}

uint64_t tpacket_missed(const struct port *port)
{
    uint64_t missed = 0;

    for (unsigned i = 0; i < port->rings->engines; i++) {
        struct tpacket_stats fresh = {0}; /* reading them clears them */

        if (i < open_count(port))
            getsockopt(packet_socket_of(port, i), SOL_PACKET, PACKET_STATISTICS, &fresh,
                       &(socklen_t){sizeof(fresh)});
        missed +=
            atomic_fetch_add(&port->rings->cursors[i].missed, fresh.tp_drops) + fresh.tp_drops;
    }
    return missed;
}
