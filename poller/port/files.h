/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * This process's descriptors and mappings for the ports. The owner fills its table as it attaches
 * a port. The poller and a lone client fill theirs with the owner's descriptors, in the same order.
 */
#pragma once

#include "poller/shm/port.h"
#include "poller/shm/port_rings.h"

enum { MAX_PORT_FILES = MAX_XDP_QUEUES + 2 * MAX_ENGINES };

/* An AF_XDP ring. Its indexes are the only record of how far it has been read or written. */
struct xdp_ring {
    _Atomic uint32_t *producer;
    _Atomic uint32_t *consumer;
    void *entries;
    uint32_t mask;
};

struct xdp_queue {
    struct xdp_ring rx;
    struct xdp_ring fill;
    struct xdp_ring tx; /* these two: only in a queue that an engine sends on */
    struct xdp_ring completion;
};

struct port_files {
    unsigned count;
    uint32_t generation; /* of the attachment that they belong to */
    unsigned mapping_count;

    /* What an engine sleeps on. A sleeper reads these without a lock; see rx_wakeup_arm(). */
    _Atomic unsigned signal_count;
    _Atomic int signals[MAX_ENGINES][PORT_SIGNALS];

    char *packet_rings[MAX_ENGINES];
    int fds[MAX_PORT_FILES];
    struct xdp_queue queues[MAX_XDP_QUEUES];
    struct mapping {
        void *address;
        size_t size;
    } mappings[2 * MAX_XDP_QUEUES + 3 * MAX_ENGINES];
};

extern struct port_files port_files[MAX_PORTS] __attribute__((visibility("hidden")));

static inline struct port_files *files_of(const struct port *port)
{
    return &port_files[port->number];
}

static inline int packet_socket_of(const struct port *port, unsigned queue)
{
    return files_of(port)->fds[port->rings->xdp_count + queue];
}

/* Whether the table has all files of the port's present attachment. */
bool port_files_are_current(const struct port *port);

/*
 * Takes over the port's next file, even if its rings cannot be mapped. `rings` is the port's, or a
 * copy if the owner may change them meanwhile. -EBUSY: Linux before 6.4 maps no bound AF_XDP
 * socket.
 */
int port_files_add(unsigned port, const struct port_rings *rings, int fd);

/* Whether the step or a sleep needs a file's descriptor, and not only its rings. */
bool port_file_needs_descriptor(const struct port *port, unsigned index);

/* Empties a port's table. No thread of this process may be in its step. */
void port_files_drop(unsigned port, void (*close_file)(int *fd));

/* The same for all ports in the child of a fork, which inherits no ring. */
void port_files_disown(void (*close_file)(int *fd));

/* Makes `fd` what an engine sleeps on, for a port without rings. It stays the caller's. */
void port_set_signal(const struct port *port, unsigned queue, int fd);
