/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_queues.h"

#include "poller/base/dpdk.h"
#include "poller/port/xdp_io.h"
#include "poller/port/xdp_uapi.h"
#include "poller/shm/packet.h"
#include "poller/shm/pool.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any time turns busy polling on. The calls never wait. */
enum { BUSY_POLL_US = 20 };

/* A buffer's chunk begins with its mempool header, and the kernel leaves the headers alone. */
static struct xsk_umem_request pool_umem(const struct port *port)
{
    struct rte_mempool *pool = port->rings->pool;
    const struct rte_mempool_memhdr *memory = STAILQ_FIRST(&pool->mem_list);
    size_t page = (size_t)getpagesize();
    size_t lead = (uintptr_t)memory->addr % page;
    bool has_metadata = port->modes & PORT_TX_CHECKSUM;

    return (struct xsk_umem_request){
        .address = (uintptr_t)(port->rings->umem = (char *)memory->addr - lead),
        .length = RTE_ALIGN_CEIL(lead + memory->len, page),
        .chunk_size = RTE_MIN(pool->header_size + pool->elt_size, (unsigned)XDP_CHUNK_SIZE),
        .headroom = POOL_HEADER_ROOM,
        .flags = XDP_UMEM_UNALIGNED_CHUNK_FLAG | (has_metadata ? XSK_UMEM_HAS_METADATA : 0),
        .metadata_size = has_metadata ? sizeof(struct xsk_metadata) : 0};
}

static bool has_own_umem(const struct port_rings *rings, unsigned queue)
{
    return queue == 0 || queue >= rings->pool_queues;
}

static int register_umem(int fd, const struct port *port, unsigned queue)
{
    const struct port_rings *rings = port->rings;
    struct xsk_umem_request umem =
        queue == 0 ? pool_umem(port)
                   : (struct xsk_umem_request){(uintptr_t)xdp_staging_of(rings, queue),
                                               rings->staging_size,
                                               .chunk_size = rings->staging_size / rings->rx_size};

    return setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &umem, sizeof(umem));
}

static int prefer_busy_polling(int fd)
{
    const int options[][2] = {
        {SO_PREFER_BUSY_POLL, 1}, {SO_BUSY_POLL, BUSY_POLL_US}, {SO_BUSY_POLL_BUDGET, 2 * BURST}};

    for (size_t i = 0; i < RTE_DIM(options); i++)
        if (setsockopt(fd, SOL_SOCKET, options[i][0], &options[i][1], sizeof(int)) < 0)
            return -1;
    return 0;
}

static int make_ring(int fd, int ring, unsigned size)
{
    return setsockopt(fd, SOL_XDP, ring, &size, sizeof(size));
}

static int open_queue(const struct port *port, unsigned number)
{
    struct port_rings *rings = port->rings;
    int fd = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    if ((has_own_umem(rings, number) && register_umem(fd, port, number) < 0) ||
        ((port->modes & PORT_BUSY_POLL) && prefer_busy_polling(fd) < 0) ||
        make_ring(fd, XDP_RX_RING, rings->rx_size) < 0 ||
        make_ring(fd, XDP_UMEM_FILL_RING, xdp_fill_ring_size(rings)) < 0 ||
        make_ring(fd, XDP_UMEM_COMPLETION_RING, XDP_TX_RING_SIZE) < 0 ||
        (number < rings->engines && make_ring(fd, XDP_TX_RING, XDP_TX_RING_SIZE) < 0) ||
        getsockopt(fd, SOL_XDP, XDP_MMAP_OFFSETS, &rings->offsets,
                   &(socklen_t){sizeof(rings->offsets)}) < 0) {
        int error = errno;

        close(fd);
        return -error;
    }
    return port_files_add(port->number, rings, fd);
}

int queues_open(const struct port *port)
{
    struct port_rings *rings = port->rings;
    int result = 0;

    for (unsigned i = 0; i < rings->engines; i++) {
        rings->cursors[i].next_queue = rings->cursors[i].busy_queue = i;
        store_relaxed(&rings->cursors[i].handing, 0);
    }
    for (unsigned i = 0; i < rings->xdp_count && result == 0; i++)
        result = open_queue(port, i);
    return result;
}

/*
 * Zero copy goes without XDP_USE_NEED_WAKEUP. With it, Intel's drivers leave the rest of their ring
 * unread when our RX ring is full, the kernel's frames included.
 */
static uint16_t bind_flags(unsigned modes)
{
    return (modes & PORT_ZERO_COPY ? XDP_ZEROCOPY : XDP_COPY | XDP_USE_NEED_WAKEUP) |
           (modes & PORT_MULTI_BUFFER ? XSK_BIND_MULTI_BUFFER : 0);
}

int queues_bind(struct xdp_queues *queues, const struct port *port, const struct kernel_link *link)
{
    const int *fds = files_of(port)->fds;

    for (; queues->bound < port->rings->xdp_count; queues->bound++) {
        struct sockaddr_xdp address = {
            .sxdp_family = AF_XDP,
            .sxdp_flags = has_own_umem(port->rings, queues->bound) ? bind_flags(port->modes)
                                                                   : XDP_SHARED_UMEM,
            .sxdp_ifindex = link->index,
            .sxdp_queue_id = queues->bound,
            .sxdp_shared_umem_fd = (uint32_t)fds[0],
        };

        if (bind(fds[queues->bound], (struct sockaddr *)&address, sizeof(address)) < 0)
            return -errno;
    }
    store_release(&port->rings->is_bound, true);
    return 0;
}

static void reclaim(struct rte_mempool *pool, void *port, void *object, unsigned index)
{
    struct rte_mbuf *mbuf = object;

    (void)pool;
    (void)index;
    if (mbuf->port == xdp_mark(port)) {
        mbuf->port = RTE_MBUF_PORT_INVALID;
        packet_free(mbuf);
    }
}

/* Filling without an engine's lock has tagged them as ours, and a sweep would then spare them. */
static void untag(struct rte_mempool *pool, void *port, void *object, unsigned index)
{
    struct rte_mbuf *mbuf = object;

    (void)pool;
    (void)index;
    if (mbuf->port == xdp_mark(port))
        buffer_set_holder(mbuf, HOLDER_NONE);
}

int queues_fill(const struct port *port)
{
    const struct port_rings *rings = port->rings;

    dpdk.rte_mempool_obj_iter(rings->pool, reclaim, (void *)port);
    for (unsigned i = 0; i < rings->xdp_count; i++) {
        if (i >= rings->pool_queues)
            xdp_fill_staging(port, i);
        else if (xdp_refill(port, i, rings->fill_size) < 0)
            return -ENOMEM;
        /* This has a zero-copy driver, which has found the ring empty, look again. */
        poll(&(struct pollfd){.fd = files_of(port)->fds[i]}, 1, 0);
    }
    dpdk.rte_mempool_obj_iter(rings->pool, untag, (void *)port);
    return 0;
}

int queues_make_sets(const struct port *port)
{
    const struct port_rings *rings = port->rings;

    for (unsigned engine = 0; engine < rings->set_count; engine++) {
        int set = epoll_create1(EPOLL_CLOEXEC);

        if (set < 0)
            return -errno;
        port_files_add(port->number, rings, set);
        for (unsigned i = engine; i < rings->xdp_count; i += rings->engines)
            if (epoll_ctl(set, EPOLL_CTL_ADD, files_of(port)->fds[i],
                          &(struct epoll_event){.events = EPOLLIN}) < 0)
                return -errno;
    }
    return 0;
}

void queues_close(struct xdp_queues *queues, const struct port *port)
{
    struct port_rings *rings = port->rings;

    queues->missed = queues_missed(queues, port);
    for (unsigned i = 0; i < queues->bound; i++) {
        const struct xdp_queue *queue = &files_of(port)->queues[i];

        queues->missed += xdp_ring_length(&queue->rx);
        if (i < rings->engines) {
            atomic_fetch_add(&rings->cursors[i].refused, xdp_unsent(port, i));
            xdp_complete(port, i);
        }
    }
    queues->bound = 0;
    store_relaxed(&rings->is_bound, false);
}

/* A send that may wait is refused in any case, but an unbound socket's is refused first. */
bool xsk_is_bound(int fd)
{
    return syscall(SYS_sendto, fd, NULL, 0L, 0, NULL, 0) == 0 || errno != ENXIO;
}

uint64_t queues_missed(const struct xdp_queues *queues, const struct port *port)
{
    uint64_t missed = queues->missed;

    for (unsigned i = 0; i < RTE_MIN(port->rings->xdp_count, files_of(port)->count); i++) {
        struct xdp_statistics counts = {0};

        getsockopt(files_of(port)->fds[i], SOL_XDP, XDP_STATISTICS, &counts,
                   &(socklen_t){sizeof(counts)});
        missed += counts.rx_dropped + counts.rx_ring_full;
    }
    return missed;
}
