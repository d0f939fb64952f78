/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/fill.h"

#include "lib/socket/raw.h"

/* How far a message has been copied. */
struct cursor {
    const struct iovec *part;
    size_t offset;
};

static NOINLINE struct cursor gather(uint8_t *to, struct cursor from, size_t length)
{
    while (length > 0) {
        size_t size = RTE_MIN(length, from.part->iov_len - from.offset);

        if (size == 0) {
            from = (struct cursor){from.part + 1, 0};
            continue;
        }
        to = mempcpy(to, (const char *)from.part->iov_base + from.offset, size);
        from.offset += size;
        length -= size;
    }
    return from;
}

/* Copies the next bytes. Returns their sum if it `needs_sum`. */
static uint64_t copy_in(uint8_t *to, struct cursor *from, size_t length, bool needs_sum)
{
    if (unlikely(length == 0 || length > from->part->iov_len - from->offset)) {
        *from = gather(to, *from, length);
        return needs_sum ? checksum_add(0, to, length) : 0;
    }

    const char *data = (const char *)from->part->iov_base + from->offset;

    from->offset += length;
    if (likely(needs_sum))
        return checksum_copy(to, data, length);
    memcpy(to, data, length);
    return 0;
}

/* A finished frame with the next `length` bytes. It starts on a cache line. */
static struct rte_mbuf *fill_frame(const struct call *call, struct header_template *template,
                                   struct cursor *from, size_t length)
{
    struct rte_mbuf *frame = buffer_raw_alloc(&call->self->buffers, call->socket->engine);
    size_t offset = RTE_PKTMBUF_HEADROOM + template->size;

    if (likely(frame))
        template_push(
            template, frame, offset, length,
            copy_in(RTE_PTR_ADD(frame->buf_addr, offset), from, length, !template->ol_flags));
    return frame;
}

static void chain(struct rte_mbuf *head, struct rte_mbuf **last, struct rte_mbuf *mbuf)
{
    (*last)->next = mbuf;
    *last = mbuf;
    head->nb_segs++;
    head->pkt_len += mbuf->data_len;
}

/* UDP_SEGMENT: a chain with a finished frame for each segment. */
static FLATTEN NOINLINE struct rte_mbuf *fill_segments(const struct call *call, struct dst *dst,
                                                       struct cursor from, size_t length)
{
    struct rte_mbuf *head = NULL;
    struct rte_mbuf *last = NULL;

    for (size_t at = 0; at < length; at += dst->segment_size) {
        struct rte_mbuf *frame = fill_frame(call, &dst->template, &from,
                                            RTE_MIN(length - at, (size_t)dst->segment_size));

        if (unlikely(!frame)) {
            socket_free(call, head);
            return NULL;
        }
        if (head)
            chain(head, &last, frame);
        else
            head = last = frame;
    }
    frame_meta_of(head)->ip_payload = (uint32_t)(length + sizeof(struct udp_header));
    return head;
}

/* A copy of the payload, in as many buffers as it takes. Adds to `*sum` unless that is NULL. */
static struct rte_mbuf *copy_payload(const struct call *call, const struct tx_message *message,
                                     uint16_t headers, uint64_t *sum)
{
    struct cursor from = {message->parts, 0};
    struct rte_mbuf *head = NULL;
    struct rte_mbuf *last = NULL;
    size_t left = message->length;

    do {
        struct rte_mbuf *mbuf = socket_alloc(call);

        if (unlikely(!mbuf)) {
            socket_free(call, head);
            return NULL;
        }
        mbuf->data_off += head ? 0 : headers;

        /* All but the last hold an even number of bytes, so that their sums add up. */
        size_t room = rte_pktmbuf_tailroom(mbuf);
        size_t size = left <= room ? left : room & ~(size_t)1;
        uint64_t part_sum = copy_in(rte_pktmbuf_mtod(mbuf, uint8_t *), &from, size, sum != NULL);

        if (sum)
            *sum += part_sum;
        mbuf->pkt_len = mbuf->data_len = (uint16_t)size;
        left -= size;
        if (head)
            chain(head, &last, mbuf);
        else
            head = last = mbuf;
    } while (left > 0);
    return head;
}

static struct rte_mbuf *fill_raw(const struct call *call, const struct dst *dst,
                                 const struct tx_message *message)
{
    struct rte_mbuf *mbuf = message->mbuf ? message->mbuf : copy_payload(call, message, 0, NULL);

    if (likely(mbuf)) {
        *packet_of(mbuf) = dst->meta;
        raw_finish(mbuf);
    }
    return mbuf;
}

/* The UDP header and the payload, with the metadata from which the engine makes the rest. */
static struct rte_mbuf *fill_udp(const struct call *call, const struct dst *dst,
                                 const struct tx_message *message, bool is_for_port)
{
    bool is_segmented = dst->segment_size && message->length > dst->segment_size;
    bool is_offloaded = is_for_port && !is_segmented && message->length < dst->offload_limit;
    bool needs_sum = is_for_port && !is_segmented && !is_offloaded;
    struct rte_mbuf *mbuf = message->mbuf;
    uint64_t sum = mbuf && needs_sum ? packet_sum(mbuf) : 0;

    if (!mbuf && !(mbuf = copy_payload(call, message, dst->header_size, needs_sum ? &sum : NULL)))
        return NULL;

    struct udp_header *header = packet_push(mbuf, sizeof(*header));

    udp_write(header, &(struct endpoint){dst->meta.source, dst->ports.source_port},
              &(struct endpoint){dst->meta.destination, dst->ports.destination_port},
              message->length);
    if (needs_sum)
        udp_finish(header, sum);
    if (is_offloaded)
        mbuf->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM;
    *packet_of(mbuf) = dst->meta;
    if (unlikely(is_segmented))
        packet_set_segment_size(mbuf, dst->segment_size);
    return mbuf;
}

/* For a message that is not one UDP frame from the template. */
static FLATTEN NOINLINE struct rte_mbuf *fill_other(const struct call *call, struct dst *dst,
                                                    struct tx_message message)
{
    if (message.mbuf) {
        rte_pktmbuf_reset(message.mbuf);
        message.mbuf->data_off = (uint16_t)message.offset;
        message.mbuf->pkt_len = message.mbuf->data_len = (uint16_t)message.length;
    }
    if (dst->meta.flags & PACKET_RAW) {
        struct rte_mbuf *mbuf = fill_raw(call, dst, &message);

        if (mbuf && message.length < dst->template.payload_limit)
            template_push_link(call->socket->engine, &dst->template, mbuf);
        return mbuf;
    }
    if (dst->segment_size && dst->segment_size < dst->frame_limit)
        return fill_segments(call, dst, (struct cursor){message.parts, 0}, message.length);
    return fill_udp(call, dst, &message, true);
}

struct rte_mbuf *fill_for_port(const struct call *call, struct dst *dst,
                               const struct tx_message *message)
{
    struct header_template *template = &dst->template;
    struct rte_mbuf *mbuf = message->mbuf;
    size_t length = message->length;

    if (unlikely(length >= dst->frame_limit))
        return fill_other(call, dst, *message);
    if (!mbuf)
        return fill_frame(call, template, &(struct cursor){message->parts, 0}, length);
    template_push(template, mbuf, message->offset, length,
                  template->ol_flags
                      ? 0
                      : checksum_add(0, RTE_PTR_ADD(mbuf->buf_addr, message->offset), length));
    return mbuf;
}

struct rte_mbuf *fill_for_local(const struct call *call, const struct dst *dst,
                                const struct tx_message *message)
{
    return dst->meta.flags & PACKET_RAW ? fill_raw(call, dst, message)
                                        : fill_udp(call, dst, message, false);
}
