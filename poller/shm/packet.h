/* SPDX-License-Identifier: BSD-3-Clause */
/* The metadata of an mbuf, and operations on chains and lists of them. */
#pragma once

#include "poller/shm/drop.h"
#include "poller/shm/holder.h"
#include "wire/checksum.h"

/* How a packet's destination relates to this host. */
enum destination_kind {
    DESTINATION_REMOTE,
    DESTINATION_LOCAL,
    DESTINATION_BROADCAST,
    DESTINATION_MULTICAST,
};

enum packet_flag {
    PACKET_DONT_FRAGMENT = 1 << 0,
    PACKET_SEGMENTED = 1 << 1, /* holds several datagrams, of the mbuf's `tso_segsz` bytes each */
    PACKET_LOOPED = 1 << 2,    /* a socket of this instance sent it */
    PACKET_TO_GROUP_MAC = 1 << 3, /* came by the link's broadcast or multicast */
    PACKET_REASSEMBLED = 1 << 4,
    PACKET_CLASSIFIED = 1 << 5, /* it has a tag; see scheduler.h */
    PACKET_RAW = 1 << 6,        /* a raw socket has sent it; or it is ICMP, and one has a copy */
    PACKET_HDRINCL = 1 << 7,    /* that socket has given it an IP header */
};

/* Lies in the mbuf's private area. Above the IP layer the mbuf's data holds no IP header. */
struct packet {
    struct ip_address source;
    struct ip_address destination;
    union {
        struct ip_address next_hop;      /* on the way out */
        struct mac_address next_hop_mac; /* the same, on a shared interface */
        struct {
            struct mac_address mac; /* the sender's; for IPv6 only */
            uint16_t header_length; /* of IP's, which still lie before the data */
            uint16_t fragment_offset;
            bool is_last_fragment;  /* its id is in the mbuf's `hash.usr` */
            bool has_changed_queue; /* these two are a fragment's too */
            uint32_t source_count;  /* see fragment_count() */
        } arrival;                  /* on the way in */
        struct queued {
            uint64_t arrived_ns;   /* zero if the socket did not ask */
            uint32_t drops_before; /* by that socket */
            uint16_t source_port;  /* network byte order */
            bool has_pktinfo;      /* the socket asked for it in time */
        } queued;                  /* at a socket */
    };
    union {
        struct rte_mbuf *next; /* while on a packet_list */
        struct queue_label {
            uint32_t bytes;
            uint32_t buffers;
        } label;         /* while in a shared RX queue; see shared_queue.h */
        uint64_t cookie; /* while the application has it; see lib/socket/zc.h */
    };
    uint16_t mtu; /* on the way out */
    uint8_t protocol;
    uint8_t interface;
    uint8_t kind; /* enum destination_kind */
    uint8_t ttl;
    uint8_t tos;
    uint8_t flags;
};

_Static_assert(sizeof(struct packet) <= RTE_CACHE_LINE_MIN_SIZE,
               "the metadata takes one cache line");

static inline struct packet *packet_of(struct rte_mbuf *mbuf)
{
    return rte_mbuf_to_priv(mbuf);
}

/*
 * These four stand for rte_pktmbuf_alloc(), rte_pktmbuf_free() and their bulk forms, which need
 * DPDK's libraries. udpdk shares no buffer, so they keep no reference count.
 */
struct rte_mbuf *packet_alloc(struct rte_mempool *pool);

/* Gets all, or none and -ENOBUFS. */
int packet_alloc_burst(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned count);

/* A whole chain, or NULL. */
void packet_free(struct rte_mbuf *mbuf);
void packet_free_burst(struct rte_mbuf *const *mbufs, unsigned count);

static inline uint32_t packet_length(struct rte_mbuf *mbuf)
{
    return mbuf->pkt_len;
}

static inline void packet_set_segment_size(struct rte_mbuf *mbuf, uint16_t size)
{
    packet_of(mbuf)->flags |= PACKET_SEGMENTED;
    mbuf->tso_segsz = size;
}

/* What the device has said of the packet no longer holds. A tap's mark does. */
static inline void packet_forget_verdicts(struct rte_mbuf *mbuf)
{
    mbuf->ol_flags &= ~(RTE_MBUF_F_FIRST_FREE - 1);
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

/* Adds bytes at the end, with further buffers if need be. -ENOBUFS leaves a part of them added. */
int packet_append(struct rte_mbuf *frame, const uint8_t *data, size_t length);

void packet_shorten(struct rte_mbuf *mbuf, uint32_t length);

/* Cuts off whatever follows the first `length` bytes. */
static inline void packet_truncate(struct rte_mbuf *mbuf, uint32_t length)
{
    if (unlikely(mbuf->pkt_len > length))
        packet_shorten(mbuf, length);
}

/* The checksum sum of all segments. */
uint64_t packet_sum(const struct rte_mbuf *mbuf);

/* Copies bytes out, which the packet must have. */
void packet_read_at(const struct rte_mbuf *mbuf, size_t offset, void *data, size_t length);

static inline void packet_read(const struct rte_mbuf *mbuf, void *data, size_t length)
{
    packet_read_at(mbuf, 0, data, length);
}

/* A new packet of up to `length` bytes from `offset` on, with the same metadata. NULL if none is
 * free.
 */
struct rte_mbuf *packet_copy(struct rte_mbuf *mbuf, uint32_t offset, uint32_t length);

struct packet_list {
    struct rte_mbuf *head;
    struct rte_mbuf *tail;
    unsigned count;
};

/* Inserts after `previous`, or at the head if that is NULL. */
void packet_list_insert(struct packet_list *list, struct rte_mbuf *previous, struct rte_mbuf *mbuf);

/* Takes the head. NULL if the list is empty. */
struct rte_mbuf *packet_list_pop(struct packet_list *list);

/* After a death amid one of those two: makes the tail and the count agree with the links. */
void packet_list_repair(struct packet_list *list);

void packet_list_drop(struct packet_list *list, struct drop_counters *counters,
                      enum drop_reason reason);
