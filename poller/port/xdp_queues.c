/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_queues.h"

#include "poller/base/dpdk.h"
#include "poller/port/xdp_io.h"
#include "poller/shm/packet.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RING_SIZE = 2048,
    /* Many queues get shorter receive rings, down to what a NIC's own ring usually is. */
    LEAST_RING_SIZE = 512,
    ALL_RINGS_SIZE = 4096,
};

static unsigned receive_ring_size(unsigned count)
{
    return RTE_MIN(RTE_MAX(rte_align32prevpow2(ALL_RINGS_SIZE / count), (uint32_t)LEAST_RING_SIZE),
                   (uint32_t)RING_SIZE);
}

unsigned queues_plan(struct xdp_queues *queues, unsigned count, unsigned engines)
{
    queues->budget = count * receive_ring_size(count);
    return queues->budget + engines * XDP_TX_RING_SIZE;
}

unsigned queues_most(const struct xdp_queues *queues)
{
    return RTE_MIN(queues->budget / BURST, (unsigned)MAX_XDP_QUEUES);
}

static int register_pool(int fd, struct port_rings *rings)
{
    struct rte_mempool *pool = rings->pool;
    const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);
    size_t page = (size_t)getpagesize();
    size_t lead = (uintptr_t)chunk->addr % page;
    struct xdp_umem_reg umem;

    rings->umem = (char *)chunk->addr - lead;
    memset(&umem, 0, sizeof(umem)); /* newer kernels have a field in its padding */
    umem.addr = (uintptr_t)rings->umem;
    umem.len = RTE_ALIGN_CEIL(lead + chunk->len, page);
    umem.chunk_size = pool->elt_size;
    umem.headroom = sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(pool) + RTE_PKTMBUF_HEADROOM;
    umem.flags = XDP_UMEM_UNALIGNED_CHUNK_FLAG;
    return setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &umem, sizeof(umem));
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
    if ((number == 0 && register_pool(fd, rings) < 0) ||
        make_ring(fd, XDP_RX_RING, rings->rx_size) < 0 ||
        make_ring(fd, XDP_UMEM_FILL_RING, 2 * rings->rx_size) < 0 ||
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

int queues_open(const struct xdp_queues *queues, const struct port *port, unsigned count)
{
    struct port_rings *rings = port->rings;
    int result = 0;

    rings->xdp_count = count;
    rings->set_count = RTE_MIN(count - rings->engines, rings->engines);
    rings->rx_size = RTE_MIN(receive_ring_size(count), rte_align32prevpow2(queues->budget / count));
    for (unsigned i = 0; i < rings->engines; i++) {
        rings->cursors[i].next_queue = i;
        store_relaxed(&rings->cursors[i].handing, 0);
    }
    for (unsigned i = 0; i < count && result == 0; i++)
        result = open_queue(port, i);
    return result;
}

int queues_bind(struct xdp_queues *queues, const struct port *port, const struct kernel_link *link)
{
    const int *fds = files_of(port)->fds;

    for (; queues->bound < port->rings->xdp_count; queues->bound++) {
        struct sockaddr_xdp address = {
            .sxdp_family = AF_XDP,
            /* In zero-copy mode the NIC fills our buffers with the kernel's traffic too, and the
             * whole interface stops receiving when it has none that it can use. */
            .sxdp_flags = queues->bound == 0 ? XDP_USE_NEED_WAKEUP | XDP_COPY : XDP_SHARED_UMEM,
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

int queues_fill(const struct port *port)
{
    const struct port_rings *rings = port->rings;

    dpdk.rte_mempool_obj_iter(rings->pool, reclaim, (void *)port);
    for (unsigned i = 0; i < rings->xdp_count; i++)
        for (unsigned given = 0; given < rings->rx_size; given += BURST)
            if (xdp_refill(port, i, BURST) < 0)
                return -ENOMEM;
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
            atomic_fetch_add(&rings->cursors[i].refused, xdp_ring_length(&queue->tx));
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
