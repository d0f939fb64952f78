/* SPDX-License-Identifier: BSD-3-Clause */
/* GTP-U's own messages (TS 29.281, clause 7). */
#include "apps/upf/forward.h"

#include <inttypes.h>
#include <udpdk/observe.h>

enum {
    SUPPORTED_EXTENSIONS = 31, /* a message */
    ELEMENT_RECOVERY = 14,
    ELEMENT_TEID = 16,
    ELEMENT_PEER_ADDRESS = 133,
    ELEMENT_EXTENSION_LIST = 141,
    FIRST_EXTENSION_TYPE_AT = 11,
    MUST_BE_UNDERSTOOD = 0x80,
};

/* Those for the RAN and PDCP numbers are passed on to a gNB, and mean nothing on N6. */
static const uint8_t extensions[] = {0x03, 0x81, 0x82, 0x83, 0x84, 0x85, 0xc0};

static void send_message(struct forwarder *self, struct ip_addr peer, struct udpdk_gtpu header,
                         const void *elements, size_t size)
{
    struct udpdk_buffer buffer;

    if (udpdk_buffers_get(&buffer, 1, size) != 1) {
        counter_add(&self->counters, COUNT_UNSENT, 1);
        return;
    }
    memcpy(buffer.data, elements, size);
    gtpu_wrap(&buffer, &header);
    transmit_to_n3(self, &buffer, peer, 0, (struct charge){0});
}

static void send_end_marker(struct forwarder *self, const struct tunnel *tunnel)
{
    counter_add(&self->counters, COUNT_END_MARKERS, 1);
    send_message(self, tunnel->peer,
                 (struct udpdk_gtpu){.type = UDPDK_GTPU_END_MARKER, .teid = tunnel->teid}, "", 0);
}

void forward_end_marker(struct forwarder *self, struct tunnel tunnel)
{
    send_end_marker(self, &tunnel);
    transmit_flush(self);
}

void forward_echo_request(struct forwarder *self, struct ip_addr peer)
{
    static uint16_t sequence;

    send_message(self, peer,
                 (struct udpdk_gtpu){.type = UDPDK_GTPU_ECHO_REQUEST,
                                     .flags = UDPDK_GTPU_HAS_SEQUENCE,
                                     .sequence = ++sequence},
                 "", 0);
    transmit_flush(self);
}

void signalling_relay_end_marker(struct forwarder *self, struct session *session, uint32_t teid)
{
    const struct tunnel *done[MAX_RULES];
    const struct rule *rule;
    unsigned count = 0;
    bool must_wait = false;

    EACH_RULE (rule, session, session->tunnel_pdrs) {
        const struct far *far = &session->rules[rule->pdr.far].far;
        bool is_new = rule->pdr.teid == teid && (far->action & ACTION_FORWARD) &&
                      tunnel_exists(&far->tunnel) && far->destination != INTERFACE_CP;

        must_wait |= rule->pdr.teid == teid && (far->action & ACTION_BUFFER);
        for (unsigned i = 0; is_new && i < count; i++)
            is_new = !tunnel_equal(done[i], &far->tunnel);
        if (is_new)
            done[count++] = &far->tunnel;
    }
    if (must_wait && held_add(session, (struct arrival){.teid = teid}, "", 0))
        return;
    for (unsigned i = 0; i < count; i++)
        send_end_marker(self, done[i]);
    if (count == 0)
        counter_add(&self->counters, COUNT_GTPU_IGNORED, 1);
}

void signalling_unknown_teid(struct forwarder *self, struct udpdk_buffer *buffer, uint32_t teid)
{
    const struct settings *settings = self->context.settings;
    struct ip_addr sender = ip_addr_of(&buffer->address.any);
    struct ip_addr ours = advertised(settings, settings->n3[ip_addr_is_v6(sender)]);
    struct __attribute__((packed)) {
        uint8_t teid_type;
        uint32_t teid;
        uint8_t address_type;
        uint16_t address_length;
        uint8_t address[sizeof(struct in6_addr)];
    } elements = {
        ELEMENT_TEID, htonl(teid), ELEMENT_PEER_ADDRESS, htons((uint16_t)ip_addr_size(ours)), {0}};

    counter_add(&self->counters, COUNT_UNKNOWN_TEID, 1);
    forward_leave_clue(self, COUNT_UNKNOWN_TEID, sender, teid);
    udpdk_capture_drop(buffer->data, buffer->length,
                       "%s: for TEID 0x%08" PRIx32 ", which no session has",
                       counter_texts[COUNT_UNKNOWN_TEID].name, teid);
    udpdk_buffers_return(buffer, 1);
    memcpy(elements.address, ip_addr_bytes(&ours), ip_addr_size(ours));
    if (teid != 0 && self->context.now >= self->context.table->restoring_until &&
        forward_may_complain(self))
        send_message(self, sender,
                     (struct udpdk_gtpu){.type = UDPDK_GTPU_ERROR_INDICATION,
                                         .flags = UDPDK_GTPU_HAS_SEQUENCE},
                     &elements, sizeof(elements) - sizeof(elements.address) + ip_addr_size(ours));
}

/* Only a tunnel's own other end is believed. False if it names no tunnel of ours. */
static bool take_error_indication(struct forwarder *self, struct ip_addr sender,
                                  const uint8_t *elements, size_t size)
{
    size_t at = size > 0 && elements[0] == ELEMENT_RECOVERY ? 2 : 0;
    struct tunnel tunnel = {.peer = sender};
    struct rule *rule;

    if (size < at + 1 + sizeof(tunnel.teid) || elements[at] != ELEMENT_TEID)
        return false;
    memcpy(&tunnel.teid, elements + at + 1, sizeof(tunnel.teid));
    tunnel.teid = ntohl(tunnel.teid);

    struct session *session = table_find_tunnel(self->context.table, &tunnel);

    if (!session)
        return false;
    EACH_RULE (rule, session, rules_of_kind(session, RULE_FAR))
        if (tunnel_equal(&rule->far.tunnel, &tunnel) &&
            !atomic_exchange(&rule->far.is_unknown_to_peer, true))
            timers_raise(&self->context.table->timers, session);
    counter_add(&self->counters, COUNT_ERROR_INDICATIONS, 1);
    forward_leave_clue(self, COUNT_ERROR_INDICATIONS, sender, tunnel.teid);
    return true;
}

void signalling_receive(struct forwarder *self, struct udpdk_buffer *buffer,
                        const struct udpdk_gtpu *header, size_t size)
{
    struct ip_addr sender = ip_addr_of(&buffer->address.any);
    struct path *path = paths_find(&self->context.table->paths, sender);

    if (header->type == UDPDK_GTPU_ECHO_REQUEST) {
        counter_add(&self->counters, COUNT_ECHOES, 1);
        gtpu_answer_echo(buffer, header);
        transmit_answer(self, buffer);
    } else if (header->type == UDPDK_GTPU_ECHO_RESPONSE && path) {
        path->unanswered = 0;
        udpdk_buffers_return(buffer, 1);
    } else if (header->type == UDPDK_GTPU_ERROR_INDICATION &&
               take_error_indication(self, sender, (uint8_t *)buffer->data + size,
                                     header->payload_length)) {
        udpdk_buffers_return(buffer, 1);
    } else {
        forward_drop_datagram(self, buffer, COUNT_GTPU_IGNORED);
    }
}

/* udpdk_gtpu_read() has checked the chain's lengths. */
bool signalling_check_extensions(struct forwarder *self, struct udpdk_buffer *buffer, size_t size)
{
    const uint8_t *bytes = buffer->data;
    uint8_t list[2 + sizeof(extensions)] = {ELEMENT_EXTENSION_LIST, sizeof(extensions)};

    for (size_t at = FIRST_EXTENSION_TYPE_AT; at + 1 < size; at += bytes[at + 1] * (size_t)4) {
        if (!(bytes[at] & MUST_BE_UNDERSTOOD) || memchr(extensions, bytes[at], sizeof(extensions)))
            continue;
        memcpy(list + 2, extensions, sizeof(extensions));
        if (forward_may_complain(self))
            send_message(
                self, ip_addr_of(&buffer->address.any),
                (struct udpdk_gtpu){.type = SUPPORTED_EXTENSIONS, .flags = UDPDK_GTPU_HAS_SEQUENCE},
                list, sizeof(list));
        forward_drop_datagram(self, buffer, COUNT_GTPU_EXTENSION);
        return false;
    }
    return true;
}
