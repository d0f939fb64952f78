/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A packet socket for each engine, with a TPACKET receive ring. Frames come out as they would from
 * a wire: cut into segments, and with finished checksums.
 */
#pragma once

#include "poller/port/device.h"
#include "wire/gso.h"

#include <linux/filter.h>
#include <stdalign.h>

struct tpacket_queue {
    alignas(RTE_CACHE_LINE_SIZE) char *ring; /* NULL unless the queue is open */
    int socket;
    unsigned slot_size;
    unsigned slot_count;
    unsigned next;
    uint8_t *long_frame;  /* room for one that does not fit a slot */
    struct gso_frame gso; /* the next slot's frame, while `cut_at` is not zero */
    size_t cut_at;
    _Atomic uint64_t missed;
    _Atomic uint64_t refused;
};

/* All zero is closed. The counts last from one opening to the next. */
struct tpacket {
    unsigned count;
    struct rte_mempool *pool;
    struct tpacket_queue queues[MAX_ENGINES];
};

struct tpacket_options {
    unsigned queues;
    struct sock_fprog filter;
    bool sees_outgoing; /* the filter also sees what the kernel sends */
    bool defragments; /* the kernel reassembles IPv4, so that fragments go to their flow's queue */
};

/* Set `pool` first. Call tpacket_close() either way. */
int tpacket_open(struct tpacket *tpacket, const struct kernel_link *link,
                 const struct tpacket_options *options);
void tpacket_close(struct tpacket *tpacket);

/* In the child of a fork, which has no rings. */
void tpacket_disown(struct tpacket *tpacket);

/* After "ip link set down" the sockets have an error, which would end every sleep. */
void tpacket_clear_errors(const struct tpacket *tpacket);

/* The frames for which the kernel has found no room. */
uint64_t tpacket_missed(struct tpacket *tpacket);

/* Those that the interface has dropped when it was to send them. */
uint64_t tpacket_refused(const struct tpacket *tpacket);

/* ---- With the engine's lock held (tpacket_io.c). ---- */

unsigned tpacket_receive(struct tpacket *tpacket, unsigned engine, struct drop_counters *drops,
                         struct rte_mbuf **frames, unsigned room);

/* Returns how many it has taken and freed. The rest must wait for room. */
unsigned tpacket_send(struct tpacket *tpacket, unsigned engine, struct rte_mbuf **frames,
                      unsigned count);

/* The longest IP packet, in a frame, behind a struct virtio_net_hdr. */
enum { TPACKET_LONG_FRAME_ROOM = UINT16_MAX + 128 };
