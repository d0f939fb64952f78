/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing the packet sockets, and their counts. */
#include "poller/port/tpacket.h"

#include "poller/base/unix_socket.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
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

static size_t ring_bytes(const struct tpacket_queue *queue)
{
    return (size_t)queue->slot_count * queue->slot_size;
}

/* It takes nothing yet: until they have joined one group, each socket would get every frame. */
static int open_queue(struct tpacket_queue *queue, const struct kernel_link *link,
                      bool sees_outgoing)
{
    struct tpacket_req layout = lay_out(link->mtu);
    struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = (int)link->index};
    int fd = queue->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);

    queue->slot_size = layout.tp_frame_size;
    queue->slot_count = layout.tp_frame_nr;
    queue->next = 0;
    queue->cut_at = 0;
    if (fd < 0 || set_filter(fd, &(struct sock_fprog){1, &nothing}) < 0 ||
        set_option(fd, PACKET_IGNORE_OUTGOING, !sees_outgoing) < 0 ||
        set_option(fd, PACKET_VERSION, TPACKET_V2) < 0 || set_option(fd, PACKET_VNET_HDR, 1) < 0 ||
        set_option(fd, PACKET_COPY_THRESH, 1) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &layout, sizeof(layout)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -errno;
    enlarge_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF);
    enlarge_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF);

    void *ring = mmap(NULL, ring_bytes(queue), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (ring == MAP_FAILED)
        return -errno;
    queue->ring = ring;
    madvise(ring, ring_bytes(queue), MADV_DONTFORK); /* or a child would keep the socket after us */
    queue->long_frame = malloc(TPACKET_LONG_FRAME_ROOM);
    return queue->long_frame ? 0 : -ENOMEM;
}

/* By the flow's hash alone. Rolling over to a queue that has room would reorder the flow. */
static int join_fanout(const struct tpacket *tpacket, bool defragments)
{
    enum { ID_BITS = 16 };
    unsigned mode = PACKET_FANOUT_HASH | (defragments ? PACKET_FANOUT_FLAG_DEFRAG : 0);
    int first = tpacket->queues[0].socket;
    int group = (int)((mode | PACKET_FANOUT_FLAG_UNIQUEID) << ID_BITS);

    if (set_option(first, PACKET_FANOUT, group) < 0 ||
        getsockopt(first, SOL_PACKET, PACKET_FANOUT, &group, &(socklen_t){sizeof(group)}) < 0)
        return -errno;
    group = (int)(mode << ID_BITS | (uint16_t)group);
    for (unsigned i = 1; i < tpacket->count; i++)
        if (set_option(tpacket->queues[i].socket, PACKET_FANOUT, group) < 0)
            return -errno;
    return 0;
}

int tpacket_open(struct tpacket *tpacket, const struct kernel_link *link,
                 const struct tpacket_options *options)
{
    int result = 0;

    while (tpacket->count < options->queues && result == 0)
        result = open_queue(&tpacket->queues[tpacket->count++], link, options->sees_outgoing);
    if (result == 0 && tpacket->count > 1)
        result = join_fanout(tpacket, options->defragments);
    for (unsigned i = 0; i < tpacket->count && result == 0; i++)
        result = set_filter(tpacket->queues[i].socket, &options->filter) < 0 ? -errno : 0;
    return result;
}

void tpacket_disown(struct tpacket *tpacket)
{
    for (unsigned i = 0; i < tpacket->count; i++)
        close_fd(&tpacket->queues[i].socket);
}

void tpacket_close(struct tpacket *tpacket)
{
    tpacket_missed(tpacket);
    for (; tpacket->count > 0; tpacket->count--) {
        struct tpacket_queue *queue = &tpacket->queues[tpacket->count - 1];

        if (queue->ring)
            munmap(queue->ring, ring_bytes(queue));
        queue->ring = NULL;
        free(queue->long_frame);
        queue->long_frame = NULL;
        close_fd(&queue->socket);
    }
}

void tpacket_clear_errors(const struct tpacket *tpacket)
{
    for (unsigned i = 0; i < tpacket->count; i++)
        getsockopt(tpacket->queues[i].socket, SOL_SOCKET, SO_ERROR, &(int){0},
                   &(socklen_t){sizeof(int)});
}

uint64_t tpacket_missed(struct tpacket *tpacket)
{
    uint64_t missed = 0;

    for (unsigned i = 0; i < MAX_ENGINES; i++) {
        struct tpacket_queue *queue = &tpacket->queues[i];
        struct tpacket_stats fresh = {0}; /* reading them clears them */

        if (i < tpacket->count)
            getsockopt(queue->socket, SOL_PACKET, PACKET_STATISTICS, &fresh,
                       &(socklen_t){sizeof(fresh)});
        missed += atomic_fetch_add(&queue->missed, fresh.tp_drops) + fresh.tp_drops;
    }
    return missed;
}

uint64_t tpacket_refused(const struct tpacket *tpacket)
{
    uint64_t refused = 0;

    for (unsigned i = 0; i < MAX_ENGINES; i++)
        refused += atomic_load(&tpacket->queues[i].refused);
    return refused;
}
