/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending in batches, and what follows if a packet cannot be sent. */
#include "apps/upf/forward.h"
#include "apps/upf/router.h"
#include "apps/upf/tun.h"

#include <errno.h>

enum { LARGEST_MTU = 9216 };

/* The buffer ends with the user's packet, if it has one. */
static void give_up(struct forwarder *self, struct udpdk_buffer buffer, struct charge charge,
                    enum counter fate)
{
    if (charge.session) {
        refund(charge.session, charge.pdr, charge.length);
        self->passed[charge.pdr->direction]--;
    }
    forward_leave_clue(self, fate, ip_addr_of(&buffer.address.any), charge.length);
    buffer.data = (char *)buffer.data + buffer.length - charge.length;
    buffer.length = charge.length;
    forward_drop(self, &buffer, fate);
}

static enum counter fate_of(int error)
{
    return error == ENETUNREACH || error == EHOSTUNREACH || error == EBADF ? COUNT_NO_ROUTE
                                                                           : COUNT_UNSENT;
}

static bool send_fragments(int fd, const struct udpdk_buffer *buffer, unsigned mtu)
{
    uint8_t fragment[LARGEST_MTU];
    size_t offset = 0;

    for (size_t length;
         (length = router_fragment(fragment, buffer->data,
                                   mtu < sizeof(fragment) ? mtu : sizeof(fragment), &offset)) > 0;)
        if (udpdk_sendto(fd, fragment, length, 0, &buffer->address.any, sizeof(buffer->address)) <
            0)
            return false;
    return true;
}

/* As a router does (RFC 1191, RFC 8201). */
static void handle_too_big(struct forwarder *self, int fd, const struct udpdk_buffer *buffer,
                           struct charge charge)
{
    const struct settings *settings = self->context.settings;
    struct udpdk_buffer error;
    struct user_packet packet;

    user_packet_read(buffer->data, buffer->length, &packet);
    if (router_may_fragment(buffer->data, &packet)) {
        if (!send_fragments(fd, buffer, settings->n6_mtu)) {
            give_up(self, *buffer, charge, fate_of(errno));
            return;
        }
        counter_add(&self->counters, COUNT_FRAGMENTED, 1);
        udpdk_buffers_return(buffer, 1);
        return;
    }
    if (forward_may_complain(self) && udpdk_buffers_get(&error, 1, ICMP_ERROR_MAX) == 1) {
        struct ip_addr source = settings->router[packet.family == AF_INET6];

        error.length = router_too_big(
            error.data, buffer->data, &packet,
            ip_addr_is_set(source) ? source : ip_addr_of(&buffer->address.any), settings->n6_mtu);
        forward_to_ue(self, &error, charge.session);
    }
    give_up(self, *buffer, charge, COUNT_TOO_BIG);
}

/* It never waits. */
static void flush(struct forwarder *self, struct outbox *outbox)
{
    bool is_n6 = outbox < self->outboxes + TO_N3;
    bool is_full = false;

    for (unsigned done = 0; done < outbox->count;) {
        struct udpdk_buffer *buffers = outbox->buffers + done;
        unsigned count = outbox->count - done;
        int sent = is_full                   ? -1
                   : is_n6 && self->tun >= 0 ? tun_send(self->tun, buffers, count)
                                             : udpdk_buffers_send(outbox->fd, buffers, count, 0);

        if (sent < 0) {
            is_full |= errno == EAGAIN;
            if (!is_full && errno == EMSGSIZE && is_n6)
                handle_too_big(self, outbox->fd, buffers, outbox->charges[done]);
            else
                give_up(self, *buffers, outbox->charges[done],
                        is_full ? COUNT_UNSENT : fate_of(errno));
        }
        done += sent < 0 ? 1 : (unsigned)sent;
    }
    outbox->count = 0;
}

void transmit_flush(struct forwarder *self)
{
    for (unsigned i = 0; i < OUTBOXES; i++)
        flush(self, &self->outboxes[i]);
    counter_add(&self->counters, COUNT_UPLINK, self->passed[UPLINK]);
    counter_add(&self->counters, COUNT_DOWNLINK, self->passed[DOWNLINK]);
    self->passed[UPLINK] = self->passed[DOWNLINK] = 0;
}

/* Returns the buffer's entry, which lacks only its address. */
static struct udpdk_buffer *add(struct forwarder *self, struct outbox *outbox,
                                const struct udpdk_buffer *buffer, struct charge charge)
{
    if (outbox->count == BURST)
        flush(self, outbox);
    outbox->charges[outbox->count] = charge;
    outbox->buffers[outbox->count] = *buffer;
    return &outbox->buffers[outbox->count++];
}

static void set_address(struct udpdk_buffer *buffer, struct ip_addr address, uint16_t port)
{
    if (ip_addr_is_v6(address))
        buffer->address.v6 = ip_addr_with_port(address, port).v6;
    else
        buffer->address.v4 = address_of(address.words[3], port);
}

/* Zero copy has no control messages, so this copies. */
static void send_marked(struct forwarder *self, struct udpdk_buffer buffer, struct ip_addr peer,
                        int tos, struct charge charge)
{
    bool is_v6 = ip_addr_is_v6(peer);
    struct outbox *outbox = &self->outboxes[TO_N3 + is_v6];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(tos))];
    } control = {{CMSG_LEN(sizeof(tos)), is_v6 ? SOL_IPV6 : SOL_IP, is_v6 ? IPV6_TCLASS : IP_TOS}};
    struct msghdr message = {&buffer.address,
                             sizeof(buffer.address),
                             &(struct iovec){buffer.data, buffer.length},
                             1,
                             &control,
                             sizeof(control),
                             0};

    memcpy(CMSG_DATA(&control.header), &tos, sizeof(tos));
    set_address(&buffer, peer, UDPDK_GTPU_PORT);
    flush(self, outbox);
    if (udpdk_sendmsg(outbox->fd, &message, 0) < 0)
        give_up(self, buffer, charge, fate_of(errno));
    else
        udpdk_buffers_return(&buffer, 1);
}

void transmit_to_n3(struct forwarder *self, const struct udpdk_buffer *buffer, struct ip_addr peer,
                    uint8_t tos, struct charge charge)
{
    if (tos)
        send_marked(self, *buffer, peer, tos, charge);
    else
        set_address(add(self, &self->outboxes[TO_N3 + ip_addr_is_v6(peer)], buffer, charge), peer,
                    UDPDK_GTPU_PORT);
}

void transmit_answer(struct forwarder *self, const struct udpdk_buffer *buffer)
{
    add(self, &self->outboxes[TO_N3 + (buffer->address.any.sa_family == AF_INET6)], buffer,
        (struct charge){0});
}

void transmit_to_n6(struct forwarder *self, const struct udpdk_buffer *buffer,
                    const struct user_packet *packet, struct charge charge)
{
    struct ip_addr to = ip_addr_make(packet->family, packet->destination);

    set_address(add(self, &self->outboxes[TO_N6 + ip_addr_is_v6(to)], buffer, charge), to, 0);
}
