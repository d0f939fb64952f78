/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/forward.h"

#include "apps/common/timing.h"

enum { CACHE_LINE = 64, USUAL_RULES = 6, ERROR_BURST = 100, ERROR_GAP_NS = 1000000 };

/* One packet's state between the passes over a burst. */
struct item {
    struct udpdk_buffer *buffer;
    const struct index *index; /* where its session is to be found */
    uint64_t key;
    struct session *session;
    struct arrival arrival;
    struct user_packet packet;
};

static void discard(struct forwarder *self, const struct udpdk_buffer *buffer, enum counter fate)
{
    counter_add(&self->counters, fate, 1);
    udpdk_buffers_return(buffer, 1);
}

static void flush(struct forwarder *self)
{
    for (struct tx_batch *tx_batch = self->tx_batches; tx_batch < self->tx_batches + OUTBOXES;
         tx_batch++) {
        tx_batch_flush(tx_batch);
        counter_add(&self->counters, COUNT_UNSENT, tx_batch->unsent);
        tx_batch->unsent = 0;
    }
}

/* The payload is the buffer's first `length` bytes. */
static void send_to_n3(struct forwarder *self, const struct udpdk_buffer *buffer, size_t length,
                       in_addr_t peer, struct udpdk_gtpu *header)
{
    struct udpdk_buffer *leaving = tx_batch_add(&self->tx_batches[TO_N3], buffer);

    leaving->length = length;
    leaving->address.v4 = address_of(peer, UDPDK_GTPU_PORT);
    gtpu_wrap(leaving, header);
}

static void send_to_n6(struct forwarder *self, const struct udpdk_buffer *buffer,
                       const struct user_packet *packet)
{
    struct udpdk_buffer *leaving = tx_batch_add(
        &self->tx_batches[packet->family == AF_INET ? TO_N6_IPV4 : TO_N6_IPV6], buffer);

    leaving->length = packet->length;
    leaving->address.v6 = (struct sockaddr_in6){.sin6_family = packet->family};
    if (packet->family == AF_INET)
        memcpy(&leaving->address.v4.sin_addr, packet->destination, sizeof(struct in_addr));
    else
        memcpy(&leaving->address.v6.sin6_addr, packet->destination, sizeof(struct in6_addr));
}

/* Sends or frees the buffer, and returns the counter for the outcome. */
static enum counter pass_on(struct forwarder *self, const struct item *item)
{
    struct verdict verdict = judge(self->settings, item->session, item->arrival, &item->packet,
                                   item->buffer->data, self->now_ns);

    if (verdict.fate != COUNT_UPLINK && verdict.fate != COUNT_DOWNLINK) {
        udpdk_buffers_return(item->buffer, 1);
    } else if (verdict.tunnel.peer) {
        uint8_t container = UDPDK_GTPU_HAS_QFI | (verdict.is_for_the_core ? UDPDK_GTPU_UPLINK : 0);

        send_to_n3(self, item->buffer, item->packet.length, verdict.tunnel.peer,
                   &(struct udpdk_gtpu){.type = UDPDK_GTPU_G_PDU,
                                        .teid = verdict.tunnel.teid,
                                        .flags = verdict.qfi_qer ? container : 0,
                                        .qfi = verdict.qfi_qer ? verdict.qfi_qer->qfi : 0});
    } else {
        send_to_n6(self, item->buffer, &item->packet);
    }
    return verdict.fate;
}

/*
 * TS 29.281, clause 7.3.1. It is rate-limited, since it may be longer than the packet that caused
 * it.
 */
static void indicate_error(struct forwarder *self, struct udpdk_buffer *buffer, uint32_t teid)
{
    enum { TEID_DATA = 16, PEER_ADDRESS = 133 };
    struct __attribute__((packed)) {
        uint8_t teid_type;
        uint32_t teid;
        uint8_t address_type;
        uint16_t address_length;
        in_addr_t address;
    } elements = {TEID_DATA, htonl(teid), PEER_ADDRESS, htons(sizeof(in_addr_t)),
                  self->settings->n3};

    if (teid == 0 || self->errors_due_at > self->now_ns + (uint64_t)ERROR_BURST * ERROR_GAP_NS) {
        discard(self, buffer, COUNT_UNKNOWN_TEID);
        return;
    }
    self->errors_due_at =
        (self->errors_due_at > self->now_ns ? self->errors_due_at : self->now_ns) + ERROR_GAP_NS;
    counter_add(&self->counters, COUNT_UNKNOWN_TEID, 1);
    buffer->data = (char *)buffer->data - sizeof(elements);
    memcpy(buffer->data, &elements, sizeof(elements));
    send_to_n3(self, buffer, sizeof(elements), buffer->address.v4.sin_addr.s_addr,
               &(struct udpdk_gtpu){.type = UDPDK_GTPU_ERROR_INDICATION,
                                    .flags = UDPDK_GTPU_HAS_SEQUENCE});
}

/* These two fill the item in, or else dispose of its buffer. */

static bool admit_from_n3(struct forwarder *self, struct item *item)
{
    struct udpdk_buffer *buffer = item->buffer;
    struct udpdk_gtpu header;
    int size = udpdk_gtpu_read(buffer->data, buffer->length, &header);

    if (buffer->ifindex == self->settings->barred_from_n3) {
        discard(self, buffer, COUNT_FROM_N6);
    } else if (size < 0) {
        discard(self, buffer, COUNT_GTPU_MALFORMED);
    } else if (header.type == UDPDK_GTPU_ECHO_REQUEST) {
        counter_add(&self->counters, COUNT_ECHOES, 1);
        gtpu_answer_echo(tx_batch_add(&self->tx_batches[TO_N3], buffer), &header);
    } else if (header.type != UDPDK_GTPU_G_PDU) {
        discard(self, buffer, COUNT_GTPU_IGNORED);
    } else {
        buffer->data = (char *)buffer->data + size;
        buffer->length = header.payload_length;
        item->index = &self->table->by_teid;
        item->key = item->arrival.teid = header.teid;
        item->arrival.qfi_bit = header.flags & UDPDK_GTPU_HAS_QFI ? UINT64_C(1) << header.qfi : 0;
        return true;
    }
    return false;
}

static bool admit_from_n6(struct forwarder *self, struct item *item)
{
    in_addr_t ue4;

    if (!user_packet_read(item->buffer->data, item->buffer->length, &item->packet)) {
        discard(self, item->buffer, COUNT_IP_MALFORMED);
        return false;
    }
    if (item->packet.family == AF_INET) {
        memcpy(&ue4, item->packet.destination, sizeof(ue4));
        item->key = ue4;
        item->index = &self->table->by_ue4;
    } else {
        memcpy(&item->key, item->packet.destination, sizeof(item->key));
        item->index = &self->table->by_ue6;
    }
    item->arrival = (struct arrival){0};
    return true;
}

/* In passes, so that cache misses overlap: those for the packets, the index, and the sessions. */
void forward_burst(struct forwarder *self, struct udpdk_buffer *buffers, unsigned count,
                   bool is_from_n3)
{
    struct item items[BURST];
    struct item *end = items;

    for (unsigned i = 0; i < count; i++) {
        __builtin_prefetch(buffers[i].data);
        __builtin_prefetch((char *)buffers[i].data + CACHE_LINE);
    }
    self->now_ns = now_ns();
    for (unsigned i = 0; i < count; i++) {
        end->buffer = &buffers[i];
        if (!(is_from_n3 ? admit_from_n3(self, end) : admit_from_n6(self, end)))
            continue;
        index_prefetch(end->index, end->key);
        end++;
    }
    for (struct item *item = items; item < end; item++) {
        item->session = index_find(item->index, item->key);
        for (size_t at = 0; item->session && at < session_size(USUAL_RULES); at += CACHE_LINE)
            __builtin_prefetch((char *)item->session + at);
    }
    for (struct item *item = items; item < end; item++) {
        if (!item->session && is_from_n3)
            indicate_error(self, item->buffer, item->arrival.teid);
        else if (!item->session)
            discard(self, item->buffer, COUNT_UNKNOWN_UE);
        else if (is_from_n3 &&
                 !user_packet_read(item->buffer->data, item->buffer->length, &item->packet))
            discard(self, item->buffer, COUNT_IP_MALFORMED);
        else
            counter_add(&self->counters, pass_on(self, item), 1);
    }
    flush(self);
}

void forward_held(struct forwarder *self, struct session *session)
{
    self->now_ns = now_ns();
    for (struct held_packet *held = held_take(session); held; held = held_free(held)) {
        struct udpdk_buffer buffer;
        struct item item = {.buffer = &buffer, .session = session, .arrival = held->arrival};
        enum counter fate = COUNT_BUFFER;

        if (udpdk_buffers_get(&buffer, 1, held->length) == 1) {
            user_packet_read(memcpy(buffer.data, held->bytes, held->length), held->length,
                             &item.packet);
            fate = pass_on(self, &item);
        }
        counter_add(&self->counters, fate, fate != COUNT_BUFFERED);
    }
    flush(self);
}

void forward_end_marker(struct forwarder *self, struct tunnel tunnel)
{
    struct udpdk_buffer buffer;

    counter_add(&self->counters, COUNT_END_MARKERS, 1);
    if (udpdk_buffers_get(&buffer, 1, 0) == 1)
        send_to_n3(self, &buffer, 0, tunnel.peer,
                   &(struct udpdk_gtpu){.type = UDPDK_GTPU_END_MARKER, .teid = tunnel.teid});
    else
        counter_add(&self->counters, COUNT_UNSENT, 1);
    flush(self);
}
