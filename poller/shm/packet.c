/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/packet.h"

NOINLINE void packet_shorten(struct rte_mbuf *mbuf, uint32_t length)
{
    struct rte_mbuf *last = mbuf;

    mbuf->pkt_len = length;
    mbuf->nb_segs = 1;
    for (; length > last->data_len; last = last->next) {
        length -= last->data_len;
        mbuf->nb_segs++;
    }
    last->data_len = (uint16_t)length;
    rte_pktmbuf_free(last->next);
    last->next = NULL;
}

uint64_t packet_sum(const struct rte_mbuf *mbuf)
{
    uint64_t sum = checksum_add(0, rte_pktmbuf_mtod(mbuf, const void *), mbuf->data_len);
    size_t offset = mbuf->data_len;

    for (const struct rte_mbuf *segment = mbuf->next; segment; segment = segment->next) {
        uint16_t part = checksum_fold(
            checksum_add(0, rte_pktmbuf_mtod(segment, const void *), segment->data_len));

        sum += offset % 2 ? rte_bswap16(part) : part;
        offset += segment->data_len;
    }
    return sum;
}

void packet_read_at(const struct rte_mbuf *mbuf, size_t offset, void *data, size_t length)
{
    for (char *out = data; length > 0; mbuf = mbuf->next) {
        size_t skipped = RTE_MIN(offset, (size_t)mbuf->data_len);
        size_t part = RTE_MIN(length, mbuf->data_len - skipped);

        memcpy(out, rte_pktmbuf_mtod_offset(mbuf, const void *, skipped), part);
        offset -= skipped;
        out += part;
        length -= part;
    }
}

struct rte_mbuf *packet_copy(struct rte_mbuf *mbuf, uint32_t offset, uint32_t length)
{
    struct rte_mbuf *copy = mbuf->pkt_len > 0 ? rte_pktmbuf_copy(mbuf, mbuf->pool, offset, length)
                                              : rte_pktmbuf_alloc(mbuf->pool);

    if (copy) {
        *packet_of(copy) = *packet_of(mbuf);
        copy->ol_flags = 0;
    }
    return copy;
}

void packet_list_insert(struct packet_list *list, struct rte_mbuf *previous, struct rte_mbuf *mbuf)
{
    struct rte_mbuf **link = previous ? &packet_of(previous)->next : &list->head;

    packet_of(mbuf)->next = *link;
    *link = mbuf;
    if (previous == list->tail)
        list->tail = mbuf;
    list->count++;
}

struct rte_mbuf *packet_list_pop(struct packet_list *list)
{
    struct rte_mbuf *mbuf = list->head;

    if (mbuf) {
        list->head = packet_of(mbuf)->next;
        if (--list->count == 0)
            list->tail = NULL;
    }
    return mbuf;
}

void packet_list_drop(struct packet_list *list, struct drop_counters *counters,
                      enum drop_reason reason)
{
    while (list->head)
        drop(counters, reason, packet_list_pop(list));
}
