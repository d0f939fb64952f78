/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_buffers_send(): the send pipeline, with buffers that the application has filled. */
#include "lib/socket/send.h"
#include "lib/socket/zc.h"

#include <netinet/udp.h>

static void set_address(struct tx_message *message, const struct udpdk_buffer *buffer)
{
    sa_family_t family = buffer->address.any.sa_family;

    if (family == AF_UNSPEC)
        return;
    message->address = &buffer->address;
    message->address_size =
        family == AF_INET ? sizeof(buffer->address.v4) : sizeof(buffer->address.v6);
}

static bool repeats_address(const struct udpdk_buffer *previous, const struct udpdk_buffer *next)
{
    return memcmp(&previous->address, &next->address, offsetof(struct sockaddr_in, sin_zero)) ==
               0 &&
           next->address.any.sa_family != AF_INET6;
}

/* Sends up to a burst where it lies, without waiting. Returns how many, perhaps none. */
static FLATTEN NOINLINE unsigned send_in_place(const struct call *call,
                                               const struct udpdk_buffer *buffers, unsigned count)
{
    bool is_raw = call->socket->raw_protocol;
    /* A short payload is padded where it lies. */
    size_t least = ETHER_MIN_FRAME - sizeof(struct ethernet_header) -
                   (is_raw ? 0 : sizeof(struct ipv4_header) + sizeof(struct udp_header));
    struct rte_mbuf *mbufs[BURST];
    struct tx_burst burst;
    unsigned ended =
        likely(burst_begin(&burst, call, mbufs) == 0) ? zc_end(buffers, count, mbufs) : 0;

    for (const struct udpdk_buffer *buffer = buffers; buffer < buffers + ended; buffer++) {
        struct rte_mbuf *mbuf = mbufs[burst.count];
        struct tx_message payload = {.length = buffer->length,
                                     .mbuf = mbuf,
                                     .offset = (uintptr_t)buffer->data - (uintptr_t)mbuf->buf_addr};

        if (unlikely(buffer->segment_size || buffer->data < buffer->begin ||
                     payload.offset > mbuf->buf_len ||
                     RTE_MAX(payload.length, least) > mbuf->buf_len - payload.offset))
            break;
        if (unlikely(!burst.dst || is_raw || !repeats_address(buffer - 1, buffer))) {
            struct tx_message message = payload;

            set_address(&message, buffer);
            burst_route(&burst, &message);
        }
        if (unlikely(burst_add(&burst, &payload) < 0))
            break;
    }

    unsigned sent = burst_send(&burst);

    for (unsigned i = sent; unlikely(i < ended); i++)
        zc_resume(&buffers[i]);
    return sent;
}

/* For all else, waiting for room included. The buffer is the application's until the copy is sent.
 */
static NOINLINE int send_copy(struct call *call, const struct udpdk_buffer *buffer, int flags)
{
    struct iovec part = {buffer->data, buffer->length};
    struct tx_message message = {
        .parts = &part, .part_count = 1, .length = buffer->length, .flags = flags};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(uint16_t))];
    } control = {.header = {CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT}};

    if (!zc_is_sound(buffer) || buffer->segment_size > UINT16_MAX)
        return -EINVAL;
    set_address(&message, buffer);
    if (buffer->segment_size) {
        memcpy(control.bytes + CMSG_LEN(0), &(uint16_t){(uint16_t)buffer->segment_size},
               sizeof(uint16_t));
        message.control = &control;
        message.control_size = sizeof(control);
    }

    int result = send_message(call, &message);

    if (result < 0)
        return result;
    zc_return(call->self, call->socket->engine, buffer, 1);
    return 1;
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
        int result = can_send_in_place
                         ? (int)send_in_place(call, buffers + sent, RTE_MIN(count - sent, burst))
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
