/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/files.h"

#include <errno.h>
#include <sys/mman.h>

struct port_files port_files[MAX_PORTS];

/* NULL, with errno set, on failure. */
static char *map(struct port_files *files, int fd, size_t size, off_t offset)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, offset);

    if (address == MAP_FAILED)
        return NULL;
    madvise(address, size, MADV_DONTFORK); /* or a child would keep the socket after us */
    files->mappings[files->mapping_count++] = (struct mapping){address, size};
    return address;
}

static int map_queue(struct port_files *files, const struct port_rings *rings, unsigned number)
{
    struct xdp_queue *queue = &files->queues[number];
    const struct xdp_mmap_offsets *offsets = &rings->offsets;
    const struct {
        struct xdp_ring *ring;
        const struct xdp_ring_offset *layout;
        off_t place;
        uint32_t size;
        size_t entry_size;
    } parts[] = {
        {&queue->rx, &offsets->rx, XDP_PGOFF_RX_RING, rings->rx_size, sizeof(struct xdp_desc)},
        {&queue->fill, &offsets->fr, XDP_UMEM_PGOFF_FILL_RING, xdp_fill_ring_size(rings),
         sizeof(uint64_t)},
        {&queue->tx, &offsets->tx, XDP_PGOFF_TX_RING, XDP_TX_RING_SIZE, sizeof(struct xdp_desc)},
        {&queue->completion, &offsets->cr, XDP_UMEM_PGOFF_COMPLETION_RING, XDP_TX_RING_SIZE,
         sizeof(uint64_t)},
    };

    for (unsigned i = 0; i < (number < rings->engines ? RTE_DIM(parts) : 2); i++) {
        const struct xdp_ring_offset *layout = parts[i].layout;
        char *start = map(files, files->fds[number],
                          layout->desc + parts[i].size * parts[i].entry_size, parts[i].place);

        if (!start)
            return -errno;
        *parts[i].ring = (struct xdp_ring){(void *)(start + layout->producer),
                                           (void *)(start + layout->consumer), start + layout->desc,
                                           parts[i].size - 1};
    }
    return 0;
}

/*
 * Sleepers wait on the engine's sockets themselves where they can. A socket in an epoll set costs
 * the kernel a wake-up callback for each frame in either direction, even while nobody sleeps.
 */
static void set_signals(struct port_files *files, const struct port_rings *rings)
{
    const int *packet_sockets = files->fds + rings->xdp_count;
    const int *sets = packet_sockets + rings->packet_count;
    unsigned count = 0;

    for (unsigned i = 0; i < rings->engines; i++) {
        count = 0;
        if (rings->xdp_count > 0)
            files->signals[i][count++] = i < rings->set_count ? sets[i] : files->fds[i];
        if (rings->packet_count > 0)
            files->signals[i][count++] = packet_sockets[i];
    }
    files->signal_count = count;
}

bool port_files_are_current(const struct port *port)
{
    const struct port_files *files = files_of(port);

    return files->count == port_file_count(port->rings) &&
           (files->count == 0 || files->generation == atomic_load(&port->rings->generation));
}

int port_files_add(unsigned port, const struct port_rings *rings, int fd)
{
    struct port_files *files = &port_files[port];
    unsigned index = files->count++;
    int result = 0;

    files->fds[index] = fd;
    files->generation = load_relaxed(&rings->generation);
    if (index < rings->xdp_count) {
        result = map_queue(files, rings, index);
    } else if (index < rings->xdp_count + rings->packet_count) {
        char *ring = map(files, fd, (size_t)rings->slot_count * rings->slot_size, 0);

        files->packet_rings[index - rings->xdp_count] = ring;
        result = ring ? 0 : -errno;
    }
    if (result == 0 && files->count == port_file_count(rings))
        set_signals(files, rings);
    return result;
}

bool port_file_needs_descriptor(const struct port *port, unsigned index)
{
    return index < port->rings->engines || index >= port->rings->xdp_count ||
           (port->modes & PORT_BUSY_POLL);
}

void port_files_drop(unsigned port, void (*close_file)(int *fd))
{
    struct port_files *files = &port_files[port];

    files->signal_count = 0;
    for (; files->mapping_count > 0; files->mapping_count--)
        munmap(files->mappings[files->mapping_count - 1].address,
               files->mappings[files->mapping_count - 1].size);
    for (; files->count > 0; files->count--)
        close_file(&files->fds[files->count - 1]);
}

void port_files_disown(void (*close_file)(int *fd))
{
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        port_files[port].mapping_count = 0;
        port_files_drop(port, close_file);
    }
}

void port_set_signal(const struct port *port, unsigned queue, int fd)
{
    files_of(port)->signals[queue][0] = fd;
    files_of(port)->signal_count = 1;
}
