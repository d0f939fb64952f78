/* SPDX-License-Identifier: BSD-3-Clause */
/* What travels with an mbuf, and operations on chains and lists of them. */
#pragma once

#include "poller/drop.h"
#include "wire/checksum.h"

/* How a packet's destination relates to this host. */
enum destination_kind {
    DESTINATION_REMOTE,
    DESTINATION_LOCAL,
    DESTINATION_BROADCAST,
    DESTINATION_MULTICAST,
};

/* Lies in the mbuf's private area. Above the IP layer the mbuf's data holds no IP header. */
struct packet {
    struct ip_address source;
    struct ip_address destination;
    struct ip_address next_hop; /* when sending */
    struct rte_mbuf *next;      /* while on a packet_list */
    uint16_t source_port;       /* once in a socket's RX ring; network byte order */
    uint16_t fragment_offset;   /* during reassembly */
    uint8_t protocol;
    uint8_t interface;
    uint8_t kind; /* enum destination_kind */
};

static inline struct packet *packet_of(struct rte_mbuf *mbuf)
{
    return rte_mbuf_to_priv(mbuf);
}

/* Removes a header that is known to lie in the first segment. */
static inline void packet_pull(struct rte_mbuf *mbuf, uint16_t length)
{
    mbuf->data_off += length;
    mbuf->data_len -= length;
    mbuf->pkt_len -= length;
}

/* Adds a header for which the headroom is known to suffice. */
static inline void *packet_push(struct rte_mbuf *mbuf, uint16_t length)
{
    mbuf->data_off -= length;
    mbuf->data_len += length;
    mbuf->pkt_len += length;
    return rte_pktmbuf_mtod(mbuf, void *);
}

void packet_shorten(struct rte_mbuf *mbuf, uint32_t length);

/* Cuts off whatever follows the first `length` bytes. */
static inline void packet_truncate(struct rte_mbuf *mbuf, uint32_t length)
{
    if (unlikely(mbuf->pkt_len > length))
        packet_shorten(mbuf, length);
}

/* The checksum sum of all segments. */
uint64_t packet_sum(const struct rte_mbuf *mbuf);

/* Copies out the first `length` bytes. */
void packet_read(const struct rte_mbuf *mbuf, void *data, size_t length);

struct packet_list {
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    unsigned count;
};

/* Inserts after `previous`, or at the head if that is NULL. */
void packet_list_insert(struct packet_list *list, struct rte_mbuf *previous, struct rte_mbuf *mbuf);

/* Takes the head. NULL if the list is empty. */
struct rte_mbuf *packet_list_pop(struct packet_list *list);

void packet_list_drop(struct packet_list *list, struct drop_counters *counters,
                      enum drop_reason reason);
