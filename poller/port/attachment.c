/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/attachment.h"

#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/port/files.h"
#include "poller/port/kernel.h"

int attachment_open(struct device *device, struct rte_mempool *pool, struct problem *problem)
{
    struct port *port = device->port;
    unsigned engines = device->settings->queues;

    if (pool) {
        port->rings = heap_alloc(sizeof(*port->rings) + engines * sizeof(struct ring_cursor));
        if (!port->rings)
            return PROBLEM(problem, ENOMEM, "device", "out of memory");
        port->rings->pool = pool;
        port->rings->engines = engines;
    }
    port->signal = SIGNAL_SOCKET;
    if (!kernel_link_is_bypassed(device))
        return attachment_take(device, problem);
    port->attached = false;
    return 0;
}

void attachment_close(struct device *device)
{
    if (!device->port || !device->port->rings)
        return;
    device->port->attached = false;
    attachment_drop(device);
    heap_free(device->port->rings);
    device->port->rings = NULL;
}

int attachment_take(struct device *device, struct problem *problem)
{
    int result = device->driver->attach(device, problem);

    if (result == 0 && !device->settings->is_shared)
        result = kernel_link_open_filter(device, problem);
    if (result < 0)
        attachment_drop(device);
    return result;
}

void attachment_drop(struct device *device)
{
    struct port_rings *rings = device->port->rings;

    close_fd(&device->kernel.promiscuity);
    if (device->driver->detach)
        device->driver->detach(device);
    port_files_drop(device->port->number, close_fd);
    if (rings) {
        rings->xdp_count = rings->packet_count = rings->set_count = 0;
        atomic_fetch_add(&rings->generation, 1);
    }
}

uint64_t attachment_refused(const struct device *device)
{
    const struct port_rings *rings = device->port->rings;
    uint64_t refused = 0;

    for (unsigned i = 0; i < rings->engines; i++)
        refused += atomic_load(&rings->cursors[i].refused);
    return refused;
}
