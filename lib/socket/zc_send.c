/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_buffers_send(): the send pipeline, with buffers that the application has filled. */
#include "lib/socket/send.h"
#include "lib/socket/zc.h"

#include <netinet/udp.h>

static struct tx_message message_of(const struct udpdk_buffer *buffer, int flags)
{
    sa_family_t family = buffer->address.any.sa_family;
    socklen_t size = family == AF_INET ? sizeof(buffer->address.v4) : sizeof(buffer->address.v6);

    return (struct tx_message){.length = buffer->length,
                               .flags = flags,
                               .address_size = family == AF_UNSPEC ? 0 : size,
                               .address = family == AF_UNSPEC ? NULL : &buffer->address};
}

/* Whether the payload lies within the mbuf, with room to be padded to `least` bytes. */
static bool lies_in_mbuf(const struct udpdk_buffer *buffer, const struct rte_mbuf *mbuf,
                         size_t least)
{
    size_t offset = (uintptr_t)buffer->data - (uintptr_t)mbuf->buf_addr;

    return buffer->data >= buffer->begin && offset <= mbuf->buf_len &&
           RTE_MAX(buffer->length, least) <= mbuf->buf_len - offset;
}

/* Sends up to a burst where it lies, without waiting. Returns how many, perhaps none. */
static unsigned send_in_place(const struct call *call, const struct udpdk_buffer *buffers,
                              unsigned count, int flags)
{
    size_t headers =
        call->socket->raw_protocol ? 0 : sizeof(struct ipv4_header) + sizeof(struct udp_header);
    size_t least = ETHER_MIN_FRAME - sizeof(struct ethernet_header) - headers;
    struct tx_message messages[BURST];
    struct rte_mbuf *mbufs[BURST];
    unsigned ended = zc_end(buffers, count, mbufs);
    unsigned ready = 0;

    for (; ready < ended; ready++) {
        const struct udpdk_buffer *buffer = &buffers[ready];
        struct rte_mbuf *mbuf = mbufs[ready];

        if (unlikely(buffer->segment_size || !lies_in_mbuf(buffer, mbuf, least)))
            break;
        mbuf->data_off = (uint16_t)((char *)buffer->data - (char *)mbuf->buf_addr);
        mbuf->pkt_len = mbuf->data_len = (uint16_t)buffer->length;
        mbuf->port = RTE_MBUF_PORT_INVALID;
        mbuf->ol_flags = mbuf->tx_offload = 0;
        messages[ready] = message_of(buffer, flags);
        messages[ready].mbuf = mbuf;
    }

    int result = likely(ready > 0) ? send_burst(call, messages, ready) : 0;
    unsigned sent = (unsigned)RTE_MAX(result, 0);

    for (unsigned i = sent; unlikely(i < ended); i++)
        zc_resume(&buffers[i]);
    return sent;
}

/* For all else, waiting for room included. The buffer is the application's until the copy is sent.
 */
static NOINLINE int send_copy(struct call *call, const struct udpdk_buffer *buffer, int flags)
{
    struct iovec part = {buffer->data, buffer->length};
    struct tx_message message = message_of(buffer, flags);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(uint16_t))];
    } control = {.header = {CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT}};

    if (!zc_is_sound(buffer) || buffer->segment_size > UINT16_MAX)
        return -EINVAL;
    message.parts = &part;
    message.part_count = 1;
    if (buffer->segment_size) {
        memcpy(control.bytes + CMSG_LEN(0), &(uint16_t){(uint16_t)buffer->segment_size},
               sizeof(uint16_t));
        message.control = &control;
        message.control_size = sizeof(control);
    }

    int result = send_blocking(call, &message, 1);

    if (result > 0)
        zc_return(call->self, call->socket->engine, buffer, 1);
    return result;
}

static int send_buffers(struct call *call, const struct udpdk_buffer *buffers, unsigned count,
                        int flags)
{
    bool can_send_in_place =
        !call->socket->raw_protocol || sock_has(call->socket->sock, FLAG_HDRINCL);
    unsigned burst = BURST;
    unsigned sent = 0;

    call->self->buffers.engine = call->socket->engine;
    while (sent < count) {
        int result = can_send_in_place ? (int)send_in_place(call, buffers + sent,
                                                            RTE_MIN(count - sent, burst), flags)
                                       : 0;

        /* The next one probably needs a copy too, so it is tried alone. */
        burst = result > 0 ? BURST : 1;
        if (unlikely(result == 0) && (result = send_copy(call, &buffers[sent], flags)) < 0)
            return sent > 0 ? (int)sent : result;
        sent += (unsigned)result;
    }
    return (int)sent;
}

FLATTEN int udpdk_buffers_send(int sockfd, const struct udpdk_buffer *buffers, unsigned int count,
                               int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!zc_call_begin(&call, sockfd)))
        return -1;
    if (unlikely(flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL)))
        return (int)call_end(&call, -EINVAL);
    if (unlikely(!buffers && count > 0))
        return (int)call_end(&call, -EFAULT);
    return (int)socket_call_end(
        &call, send_buffers(&call, buffers, RTE_MIN(count, (unsigned)INT_MAX), flags));
}
