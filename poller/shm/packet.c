/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/packet.h"

#include "poller/shm/pool.h"

struct rte_mbuf *packet_alloc(struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf;

    return packet_alloc_burst(pool, &mbuf, 1) == 0 ? mbuf : NULL;
}

int packet_alloc_burst(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned count)
{
    if (unlikely(pool_get(pool, mbufs, count) < 0))
        return -ENOBUFS;
    for (unsigned i = 0; i < count; i++)
        rte_pktmbuf_reset(mbufs[i]);
    return 0;
}

/* rte_pktmbuf_detach() would need DPDK's libraries. */
static NOINLINE void detach_external_buffer(struct rte_mbuf *mbuf)
{
    size_t offset = sizeof(*mbuf) + mbuf->priv_size;

    if (rte_mbuf_ext_refcnt_update(mbuf->shinfo, -1) == 0)
        mbuf->shinfo->free_cb(mbuf->buf_addr, mbuf->shinfo->fcb_opaque);
    mbuf->buf_addr = (char *)mbuf + offset;
    rte_mbuf_iova_set(mbuf, rte_mempool_virt2iova(mbuf) + offset);
    mbuf->buf_len = rte_pktmbuf_data_room_size(mbuf->pool);
    mbuf->ol_flags = 0;
}

void packet_free(struct rte_mbuf *mbuf)
{
    for (struct rte_mbuf *next; mbuf; mbuf = next) {
        next = mbuf->next;
        mbuf->next = NULL;
        mbuf->nb_segs = 1;
        if (unlikely(RTE_MBUF_HAS_EXTBUF(mbuf)))
            detach_external_buffer(mbuf);
        pool_put(mbuf->pool, &(struct rte_mbuf *){mbuf}, 1);
    }
}

void packet_free_burst(struct rte_mbuf *const *mbufs, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        packet_free(mbufs[i]);
}

int packet_append(struct rte_mbuf *frame, const uint8_t *data, size_t length)
{
    for (struct rte_mbuf *last = rte_pktmbuf_lastseg(frame);; last = last->next) {
        size_t part = RTE_MIN(length, (size_t)rte_pktmbuf_tailroom(last));

        memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), data, part);
        last->data_len += (uint16_t)part;
        frame->pkt_len += (uint32_t)part;
        data += part;
        length -= part;
        if (likely(length == 0))
            return 0;
        last->next = packet_alloc(frame->pool);
        if (!last->next)
            return -ENOBUFS;
        frame->nb_segs++;
    }
}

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
    packet_free(last->next);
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
    struct rte_mbuf *copy = packet_alloc(mbuf->pool);

    if (!copy)
        return NULL;
    *packet_of(copy) = *packet_of(mbuf);
    copy->port = mbuf->port;
    copy->vlan_tci = mbuf->vlan_tci;
    copy->packet_type = mbuf->packet_type;
    copy->tx_offload = mbuf->tx_offload;
    copy->hash = mbuf->hash;
    memcpy(copy->dynfield1, mbuf->dynfield1, sizeof(copy->dynfield1));
    length = RTE_MIN(length, mbuf->pkt_len - RTE_MIN(offset, mbuf->pkt_len));
    for (struct rte_mbuf *last = copy;; last = last->next) {
        last->data_len =
            (uint16_t)RTE_MIN(length - copy->pkt_len, (uint32_t)rte_pktmbuf_tailroom(last));
        packet_read_at(mbuf, offset + copy->pkt_len, rte_pktmbuf_mtod(last, void *),
                       last->data_len);
        copy->pkt_len += last->data_len;
        if (copy->pkt_len == length)
            return copy;
        last->next = packet_alloc(mbuf->pool);
        if (!last->next)
            break;
        copy->nb_segs++;
    }
    packet_free(copy);
    return NULL;
}

void packet_list_insert(struct packet_list *list, struct rte_mbuf *previous, struct rte_mbuf *mbuf)
{
    struct rte_mbuf **link = previous ? &packet_of(previous)->next : &list->head;

    packet_of(mbuf)->next = *link;
    crash_barrier();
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
        crash_barrier();
    }
    return mbuf;
}

void packet_list_repair(struct packet_list *list)
{
    *list = (struct packet_list){.head = list->head};
    for (struct rte_mbuf *mbuf = list->head; mbuf; mbuf = packet_of(mbuf)->next) {
        list->tail = mbuf;
        list->count++;
    }
}

void packet_list_drop(struct packet_list *list, struct drop_counters *counters,
                      enum drop_reason reason)
{
    while (list->head)
        drop(counters, reason, packet_list_pop(list));
}
