/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/forward.h"

#include "apps/common/timing.h"
#include "apps/upf/router.h"

#include <udpdk/observe.h>

enum { CACHE_LINE = 64, USUAL_RULES = 6, ERROR_BURST = 100, ERROR_GAP_NS = 1000000 };

/* One packet's state between the passes over a burst. */
struct item {
    struct udpdk_buffer *buffer;
    const struct index *index; /* where its session is to be found */
    uint64_t key;
    struct session *session;
    struct arrival arrival;
    bool is_end_marker;
    struct user_packet packet;
};

void forward_begin(struct forwarder *self)
{
    self->context.now_ns = now_ns();
    self->context.now = self->context.now_ns / NS_PER_MS;
}

void forward_drop(struct forwarder *self, const struct udpdk_buffer *buffer, enum counter fate)
{
    counter_add(&self->counters, fate, 1);
    udpdk_capture_drop(buffer->data, buffer->length, "%s: %s", counter_texts[fate].name,
                       counter_texts[fate].meaning);
    udpdk_buffers_return(buffer, 1);
}

void forward_leave_clue(struct forwarder *self, enum counter fate, struct ip_addr address,
                        uint32_t number)
{
    struct clue *clue = &self->clues[fate];

    for (unsigned i = 0; i < 4; i++)
        atomic_store_explicit(&clue->address[i], address.words[i], memory_order_relaxed);
    atomic_store_explicit(&clue->number, number, memory_order_relaxed);
    atomic_store_explicit(&clue->at, self->context.now_ns, memory_order_relaxed);
}

/* An error message may be longer than the packet that has caused it. */
bool forward_may_complain(struct forwarder *self)
{
    uint64_t now_ns = self->context.now_ns;

    if (self->errors_due_at > now_ns + (uint64_t)ERROR_BURST * ERROR_GAP_NS)
        return false;
    self->errors_due_at =
        (self->errors_due_at > now_ns ? self->errors_due_at : now_ns) + ERROR_GAP_NS;
    return true;
}

/* The clue is the UE's address, or the one that is at fault. */
static void drop_user_packet(struct forwarder *self, const struct item *item, enum counter fate)
{
    const struct user_packet *packet = &item->packet;
    bool blames_destination =
        !item->arrival.teid || fate == COUNT_FORBIDDEN || fate == COUNT_UNKNOWN_UE;

    forward_leave_clue(
        self, fate,
        ip_addr_make(packet->family, blames_destination ? packet->destination : packet->source), 0);
    forward_drop(self, item->buffer, fate);
}

static void send_into_tunnel(struct forwarder *self, const struct item *item, const struct far *far,
                             struct charge charge)
{
    struct udpdk_buffer *buffer = item->buffer;
    const struct pdr *pdr = charge.pdr;
    bool is_uplink = pdr->direction == UPLINK && far->destination != INTERFACE_ACCESS;
    struct udpdk_gtpu header = {.type = UDPDK_GTPU_G_PDU, .teid = far->tunnel.teid};

    if (item->arrival.kept_header && far->destination == INTERFACE_ACCESS) {
        /* A handover's data goes on with its PDCP number, and all else that the last gNB has put
         * in. */
        struct {
            uint16_t length;
            uint32_t teid;
        } __attribute__((packed))
        fields = {htons((uint16_t)(item->arrival.kept_header + buffer->length - GTPU_FIXED_SIZE)),
                  htonl(header.teid)};

        buffer->data = (char *)buffer->data - item->arrival.kept_header;
        buffer->length += item->arrival.kept_header;
        memcpy((char *)buffer->data + GTPU_FIXED_SIZE - sizeof(fields), &fields, sizeof(fields));
    } else {
        /* Open5GS's SMF discards what has a QFI. */
        if (far->destination != INTERFACE_CP) {
            header.flags = (pdr->container ? pdr->container : item->arrival.container) |
                           (is_uplink ? UDPDK_GTPU_UPLINK : 0);
            header.qfi = pdr->container ? pdr->qfi : item->arrival.qfi;
        }
        gtpu_wrap(buffer, &header);
    }
    transmit_to_n3(self, buffer, far->tunnel.peer, far->marking.value & far->marking.mask, charge);
}

/* QERs mark the downlink's own header. A FAR marks the outermost. */
static void mark(const struct item *item, const struct pdr *pdr, const struct far *far)
{
    const struct rule *rule;

    EACH_RULE (rule, item->session, pdr->direction == DOWNLINK ? pdr->qers : 0)
        if (rule->qer.marking.mask)
            router_mark(item->buffer->data, rule->qer.marking);
    if (!tunnel_exists(&far->tunnel) && far->marking.mask)
        router_mark(item->buffer->data, far->marking);
}

/* Returns whether it has been buffered. It recurses once, since no downlink goes back to a UE. */
static bool pass_on(struct forwarder *self, const struct item *item) /* NOLINT(misc-no-recursion) */
{
    struct udpdk_buffer *buffer = item->buffer;
    const struct user_packet *packet = &item->packet;
    struct verdict verdict =
        judge(&self->context, item->session, item->arrival, packet, buffer->data);

    if (verdict.fate == COUNT_BUFFERED) {
        udpdk_buffers_return(buffer, 1);
        return true;
    }
    if (verdict.fate >= FIRST_DROP) {
        drop_user_packet(self, item, verdict.fate);
        return false;
    }

    const struct far *far = &item->session->rules[verdict.pdr->far].far;
    struct charge charge = {item->session, verdict.pdr, packet->length};

    self->passed[verdict.pdr->direction]++;
    buffer->length = packet->length;
    if (verdict.pdr->is_marked)
        mark(item, verdict.pdr, far);
    if (verdict.way == WAY_TUNNEL) {
        send_into_tunnel(self, item, far, charge);
    } else if (verdict.way == WAY_N6) {
        transmit_to_n6(self, buffer, packet, charge);
    } else if (verdict.way == WAY_PING) {
        router_answer_ping(buffer->data, packet);
        forward_to_ue(self, buffer, item->session);
    } else {
        forward_to_ue(self, buffer,
                      table_find_address(self->context.table, packet->family, packet->destination));
    }
    return false;
}

void forward_to_ue(struct forwarder *self, struct udpdk_buffer *buffer,
                   struct session *session) /* NOLINT(misc-no-recursion) */
{
    struct item item = {.buffer = buffer, .session = session};

    if (!user_packet_read(buffer->data, buffer->length, &item.packet))
        forward_drop(self, buffer, COUNT_IP_MALFORMED);
    else if (pass_on(self, &item))
        counter_add(&self->counters, COUNT_BUFFERED, 1);
}

/* A gNB that an SMF has named need not be among `peers`. */
static bool is_from_inside(const struct context *context, const struct udpdk_buffer *buffer)
{
    if (!is_inner_interface(context->settings, buffer->ifindex))
        return false;
    if (!context->settings->checks_senders)
        return true;

    struct ip_addr sender = ip_addr_of(&buffer->address.any);

    return is_welcome_sender(context->settings, sender) ||
           paths_find(&context->table->paths, sender);
}

void forward_drop_datagram(struct forwarder *self, struct udpdk_buffer *buffer, enum counter fate)
{
    forward_leave_clue(self, fate, ip_addr_of(&buffer->address.any), 0);
    buffer->length = 0;
    forward_drop(self, buffer, fate);
}

/* These two fill the item in, or else dispose of its buffer. */

static bool admit_from_n3(struct forwarder *self, struct item *item)
{
    struct udpdk_buffer *buffer = item->buffer;
    struct udpdk_gtpu header;
    int size = udpdk_gtpu_read(buffer->data, buffer->length, &header);
    bool is_inside = is_from_inside(&self->context, buffer);

    if (!is_inside || size < 0) {
        forward_drop_datagram(self, buffer, is_inside ? COUNT_GTPU_MALFORMED : COUNT_FROM_N6);
        return false;
    }
    if ((header.flags & UDPDK_GTPU_HAS_OTHER) &&
        !signalling_check_extensions(self, buffer, (size_t)size))
        return false;
    if (header.type != UDPDK_GTPU_G_PDU && header.type != UDPDK_GTPU_END_MARKER) {
        signalling_receive(self, buffer, &header, (size_t)size);
        return false;
    }

    bool has_extras = (header.flags & (UDPDK_GTPU_HAS_OTHER | UDPDK_GTPU_HAS_N_PDU)) ||
                      header.ran_container_length;

    buffer->data = (char *)buffer->data + size;
    buffer->length = header.payload_length;
    item->index = &self->context.table->by_teid;
    item->key = header.teid;
    item->is_end_marker = header.type == UDPDK_GTPU_END_MARKER;
    item->arrival =
        (struct arrival){header.teid, header.flags & (UDPDK_GTPU_HAS_QFI | UDPDK_GTPU_RQI),
                         header.qfi, has_extras ? (uint16_t)size : 0};
    return true;
}

static bool admit_from_n6(struct forwarder *self, struct item *item)
{
    if (!user_packet_read(item->buffer->data, item->buffer->length, &item->packet)) {
        forward_drop(self, item->buffer, COUNT_IP_MALFORMED);
        return false;
    }
    item->index = &self->context.table->by_ue[item->packet.family == AF_INET6];
    item->key = table_ue_key(item->packet.family, item->packet.destination);
    item->arrival = (struct arrival){0};
    return true;
}

/* An end marker stays behind the packets that have come before it. */
static void finish_from_n3(struct forwarder *self, struct item *item)
{
    if (item->is_end_marker && item->session) {
        udpdk_buffers_return(item->buffer, 1);
        signalling_relay_end_marker(self, item->session, item->arrival.teid);
    } else if (item->is_end_marker) {
        forward_drop_datagram(self, item->buffer, COUNT_GTPU_IGNORED);
    } else if (!item->session) {
        signalling_unknown_teid(self, item->buffer, item->arrival.teid);
    } else if (!user_packet_read(item->buffer->data, item->buffer->length, &item->packet)) {
        forward_drop(self, item->buffer, COUNT_IP_MALFORMED);
    } else if (pass_on(self, item)) {
        counter_add(&self->counters, COUNT_BUFFERED, 1);
    }
}

static void finish_from_n6(struct forwarder *self, struct item *item)
{
    if (!item->session)
        item->session =
            table_find_address(self->context.table, item->packet.family, item->packet.destination);
    if (!item->session)
        drop_user_packet(self, item, COUNT_UNKNOWN_UE);
    else if (pass_on(self, item))
        counter_add(&self->counters, COUNT_BUFFERED, 1);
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
    forward_begin(self);
    for (unsigned i = 0; i < count; i++) {
        end->buffer = &buffers[i];
        if (!(is_from_n3 ? admit_from_n3(self, end) : admit_from_n6(self, end)))
            continue;
        index_prefetch(end->index, end->key);
        end++;
    }
    for (struct item *item = items; item < end; item++) {
        item->session = index_find(item->index, item->key);
        for (size_t at = offsetof(struct session, ue6);
             item->session && at < session_size(USUAL_RULES) + CACHE_LINE / 2; at += CACHE_LINE)
            __builtin_prefetch((char *)item->session + at);
    }
    for (struct item *item = items; item < end; item++)
        (is_from_n3 ? finish_from_n3 : finish_from_n6)(self, item);
    transmit_flush(self);
}

void forward_held(struct forwarder *self, struct session *session)
{
    forward_begin(self);
    for (struct held_packet *held = held_take(session); held; held = held_free(held)) {
        size_t size = held->arrival.kept_header + held->length;
        struct udpdk_buffer buffer;
        struct item item = {.buffer = &buffer, .session = session, .arrival = held->arrival};

        if (held->length == 0) {
            signalling_relay_end_marker(self, session, held->arrival.teid);
        } else if (udpdk_buffers_get(&buffer, 1, size) == 1) {
            buffer.data =
                (char *)memcpy(buffer.data, held->bytes, size) + held->arrival.kept_header;
            user_packet_read(buffer.data, buffer.length = held->length, &item.packet);
            pass_on(self, &item);
        } else {
            counter_add(&self->counters, COUNT_BUFFER, 1);
        }
    }
    transmit_flush(self);
}
