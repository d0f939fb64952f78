/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/xdp_queues.h"

#include "poller/base/clock.h"
#include "poller/port/kernel.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    RING_SIZE = 2048,
    /* Many queues get shorter receive rings, down to what a NIC's own ring usually is. */
    LEAST_RING_SIZE = 512,
    ALL_RINGS_SIZE = 4096,
    /* The kernel frees a queue some time after its last socket has closed. */
    BUSY_TRIES = 100,
    BUSY_PAUSE_US = 10000,
};

static unsigned receive_ring_size(unsigned count)
{
    return RTE_MIN(RTE_MAX(rte_align32prevpow2(ALL_RINGS_SIZE / count), (uint32_t)LEAST_RING_SIZE),
                   (uint32_t)RING_SIZE);
}

unsigned queues_plan(struct xdp_queues *queues, unsigned count)
{
    queues->budget = count * receive_ring_size(count);
    return queues->budget + queues->engines * RING_SIZE;
}

unsigned queues_most(const struct xdp_queues *queues)
{
    return RTE_MIN(queues->budget / BURST, (unsigned)MAX_XDP_QUEUES);
}

/* A buffer's UMEM address is its mbuf's offset. The high bits have the data's offset from there. */
static uint64_t address_of(const struct xdp_queues *queues, const struct rte_mbuf *mbuf)
{
    return (uint64_t)((const char *)mbuf - queues->base);
}

/* For a buffer that the kernel has given back. Clears its mark. */
static struct rte_mbuf *mbuf_at(const struct xdp_queues *queues, uint64_t address)
{
    struct rte_mbuf *mbuf = (struct rte_mbuf *)(queues->base + xsk_umem__extract_addr(address));

    mbuf->port = RTE_MBUF_PORT_INVALID;
    return mbuf;
}

/* Gives the kernel up to a burst of empty buffers, or none. */
static int refill(struct xdp_queues *queues, struct xdp_queue *queue, unsigned count)
{
    struct rte_mbuf *fresh[BURST];
    uint32_t slot = 0;

    if (unlikely(rte_pktmbuf_alloc_bulk(queues->pool, fresh, count) < 0))
        return -ENOMEM;
    xsk_ring_prod__reserve(&queue->fill, count, &slot); /* it has room for twice the buffers */
    for (unsigned i = 0; i < count; i++) {
        fresh[i]->port = queues->mark;
        *xsk_ring_prod__fill_addr(&queue->fill, slot++) = address_of(queues, fresh[i]);
    }
    xsk_ring_prod__submit(&queue->fill, count);
    return 0;
}

static int register_pool(struct xdp_queues *queues)
{
    const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&queues->pool->mem_list);
    size_t page = (size_t)getpagesize();
    struct xsk_umem_config config = {
        .fill_size = 2 * queues->ring_size,
        .comp_size = RING_SIZE,
        .frame_size = queues->pool->elt_size,
        .frame_headroom =
            sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(queues->pool) + RTE_PKTMBUF_HEADROOM,
        .flags = XDP_UMEM_UNALIGNED_CHUNK_FLAG,
    };
    size_t lead = (uintptr_t)chunk->addr % page;

    queues->base = (char *)chunk->addr - lead;
    return xsk_umem__create(&queues->memory, queues->base, RTE_ALIGN_CEIL(lead + chunk->len, page),
                            &queues->entries[0].fill, &queues->entries[0].completion, &config);
}

static int open_queue(struct xdp_queues *queues, const struct kernel_link *link, unsigned number)
{
    struct xdp_queue *queue = &queues->entries[number];
    struct xsk_socket_config config = {
        .rx_size = queues->ring_size,
        .tx_size = RING_SIZE,
        .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
        /* In zero-copy mode the NIC fills our buffers with the kernel's traffic too, and the whole
         * interface stops receiving when it has none that it can use. */
        .bind_flags = XDP_USE_NEED_WAKEUP | XDP_COPY,
    };
    int result = xsk_socket__create_shared(&queue->socket, link->name, number, queues->memory,
                                           &queue->rx, number < queues->engines ? &queue->tx : NULL,
                                           &queue->fill, &queue->completion, &config);

    queue->next = number;
    queues->fds[number] = result == 0 ? xsk_socket__fd(queue->socket) : -1;
    return result;
}

static int open_sockets(struct xdp_queues *queues, const struct kernel_link *link)
{
    int result = register_pool(queues);

    for (unsigned i = 0; i < queues->count && result == 0; i++)
        result = open_queue(queues, link, i);
    return result;
}

/* libxdp leaves the UMEM's rings mapped if no socket was ever bound, and so the pool pinned. */
static void close_sockets(struct xdp_queues *queues)
{
    struct stat umem;
    bool has_umem = queues->memory && fstat(xsk_umem__fd(queues->memory), &umem) == 0;

    for (unsigned i = queues->count; i-- > 0;) {
        queues->fds[i] = -1;
        xsk_socket__delete(queues->entries[i].socket);
        queues->entries[i] = (struct xdp_queue){0};
    }
    xsk_umem__delete(queues->memory);
    queues->memory = NULL;
    if (has_umem)
        kernel_link_unmap_rings(umem.st_ino);
}

static void reclaim(struct rte_mempool *pool, void *queues, void *object, unsigned index)
{
    struct rte_mbuf *mbuf = object;

    (void)pool;
    (void)index;
    if (mbuf->port == ((const struct xdp_queues *)queues)->mark) {
        mbuf->port = RTE_MBUF_PORT_INVALID;
        rte_pktmbuf_free(mbuf);
    }
}

int queues_open(struct xdp_queues *queues, const struct kernel_link *link, unsigned count)
{
    queues->count = count;
    queues->ring_size =
        RTE_MIN(receive_ring_size(count), rte_align32prevpow2(queues->budget / count));

    int result = open_sockets(queues, link);

    for (int tries = 1; result == -EBUSY && tries < BUSY_TRIES; tries++) {
        close_sockets(queues);
        sleep_us(BUSY_PAUSE_US);
        result = open_sockets(queues, link);
    }
    if (result < 0)
        return result;
    /* Only now that their queues are free is it sure that the last sockets write no more. */
    rte_mempool_obj_iter(queues->pool, reclaim, queues);
    for (unsigned i = 0; i < count; i++)
        for (unsigned given = 0; given < queues->ring_size; given += BURST)
            if (refill(queues, &queues->entries[i], BURST) < 0)
                return -ENOMEM;
    return 0;
}

static uint32_t unsent(const struct xsk_ring_prod *tx)
{
    return tx->cached_prod - __atomic_load_n(tx->consumer, __ATOMIC_ACQUIRE);
}

void queues_close(struct xdp_queues *queues)
{
    queues->missed = queues_missed(queues);
    queues->refused = queues_refused(queues);
    for (unsigned i = 0; i < queues->count && queues->entries[i].socket; i++) {
        queues->missed += xsk_cons_nb_avail(&queues->entries[i].rx, queues->ring_size);
        if (i < queues->engines) {
            queues->refused += unsent(&queues->entries[i].tx);
            queues_complete(queues, i);
        }
    }
    close_sockets(queues);
    queues->count = 0;
}

/* A send that may wait is refused in any case, but an unbound socket's is refused first. */
bool xsk_is_bound(int fd)
{
    return syscall(SYS_sendto, fd, NULL, 0L, 0, NULL, 0) == 0 || errno != ENXIO;
}

uint64_t queues_missed(const struct xdp_queues *queues)
{
    uint64_t missed = queues->missed;

    for (unsigned i = 0; i < queues->count; i++) {
        struct xdp_statistics counts = {0};

        getsockopt(queues->fds[i], SOL_XDP, XDP_STATISTICS, &counts, &(socklen_t){sizeof(counts)});
        missed += counts.rx_dropped + counts.rx_ring_full;
    }
    return missed;
}

uint64_t queues_refused(const struct xdp_queues *queues)
{
    uint64_t refused = queues->refused;

    for (unsigned i = 0; i < queues->engines; i++)
        refused += atomic_load(&queues->entries[i].refused);
    return refused;
}

static unsigned receive_from(struct xdp_queues *queues, unsigned number, struct rte_mbuf **frames,
                             unsigned room)
{
    struct xdp_queue *queue = &queues->entries[number];
    uint32_t slot;
    unsigned count = xsk_ring_cons__peek(&queue->rx, room, &slot);

    if (count == 0)
        return 0;
    if (unlikely(refill(queues, queue, count) < 0)) {
        xsk_ring_cons__cancel(&queue->rx, count);
        return 0;
    }
    for (unsigned i = 0; i < count; i++) {
        const struct xdp_desc *entry = xsk_ring_cons__rx_desc(&queue->rx, slot++);
        struct rte_mbuf *frame = frames[i] = mbuf_at(queues, entry->addr);

        frame->data_off = (uint16_t)((char *)frame + xsk_umem__extract_offset(entry->addr) -
                                     (char *)frame->buf_addr);
        frame->pkt_len = frame->data_len = (uint16_t)entry->len;
    }
    xsk_ring_cons__release(&queue->rx, count);
    return count;
}

unsigned queues_receive(struct xdp_queues *queues, unsigned engine, struct rte_mbuf **frames,
                        unsigned room)
{
    unsigned *next = &queues->entries[engine].next;
    unsigned first = *next;
    unsigned count = 0;

    do {
        count += receive_from(queues, *next, frames + count, room - count);
        *next = *next + queues->engines < queues->count ? *next + queues->engines : engine;
    } while (*next != first && count < room);
    return count;
}

void queues_complete(struct xdp_queues *queues, unsigned engine)
{
    struct xsk_ring_cons *done = &queues->entries[engine].completion;
    struct rte_mbuf *frames[BURST];
    uint32_t slot;

    for (unsigned count; (count = xsk_ring_cons__peek(done, BURST, &slot)) > 0;) {
        for (unsigned i = 0; i < count; i++)
            frames[i] = mbuf_at(queues, *xsk_ring_cons__comp_addr(done, slot++));
        xsk_ring_cons__release(done, count);
        rte_pktmbuf_free_bulk(frames, count);
    }
}

unsigned queues_enqueue(struct xdp_queues *queues, unsigned engine, struct rte_mbuf *const *frames,
                        unsigned count)
{
    struct xsk_ring_prod *tx = &queues->entries[engine].tx;
    uint32_t slot = 0;

    count = RTE_MIN(count, xsk_prod_nb_free(tx, count));
    xsk_ring_prod__reserve(tx, count, &slot);
    for (unsigned i = 0; i < count; i++) {
        uint64_t offset = (uint64_t)(rte_pktmbuf_mtod(frames[i], char *) - (char *)frames[i]);

        frames[i]->port = queues->mark;
        *xsk_ring_prod__tx_desc(tx, slot++) = (struct xdp_desc){
            .addr = address_of(queues, frames[i]) | offset << XSK_UNALIGNED_BUF_OFFSET_SHIFT,
            .len = frames[i]->pkt_len};
    }
    xsk_ring_prod__submit(tx, count);
    return count;
}

/* In copy mode the system call itself sends, and only some frames each time. */
unsigned queues_kick(struct xdp_queues *queues, unsigned engine)
{
    struct xsk_ring_prod *tx = &queues->entries[engine].tx;
    uint32_t left = unsent(tx);

    for (uint32_t before = 0; left != 0 && left != before; left = unsent(tx)) {
        before = left;
        if (syscall(SYS_sendto, queues->fds[engine], NULL, 0L, MSG_DONTWAIT, NULL, 0) < 0 &&
            errno == EBUSY)
            atomic_fetch_add(&queues->entries[engine].refused, 1);
        queues_complete(queues, engine);
    }
    return left;
}
