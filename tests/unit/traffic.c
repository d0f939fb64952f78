/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/traffic.h"

#include "wire/membership.h"

const char *const ours[FAMILY_COUNT] = {OURS4, OURS6};
const char *const peers[FAMILY_COUNT] = {PEERS4, PEERS6};

static void append(struct frame *frame, const void *data, size_t length)
{
    assert_true(frame->length + length <= sizeof(frame->bytes));
    if (data)
        memcpy(frame->bytes + frame->length, data, length);
    frame->length += length;
}

struct frame ip_frame(struct envelope envelope, uint8_t protocol, const void *payload,
                      size_t length)
{
    struct ip_address from = address(envelope.from);
    struct ip_address to = address(envelope.to);
    struct mac_address macs[] = {ip_is_multicast(&to) ? mac_from_multicast(&to) : mac_of(US),
                                 mac_of(PEER)};
    uint16_t tag[] = {htons(ETHER_TYPE_VLAN), htons(envelope.vlan)};
    uint16_t type = htons(ip_is_v4(&to) ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6);
    uint8_t ttl = envelope.ttl ? envelope.ttl : 64;
    struct frame frame = {0};

    append(&frame, macs, sizeof(macs));
    append(&frame, tag, envelope.vlan ? sizeof(tag) : 0);
    append(&frame, &type, sizeof(type));
    if (ip_is_v4(&to)) {
        struct ipv4_header header;

        ipv4_write(&header,
                   &(struct ipv4_fields){.source = ip_to_v4(&from),
                                         .destination = ip_to_v4(&to),
                                         .payload_length = (uint16_t)length,
                                         .protocol = protocol,
                                         .ttl = ttl,
                                         .tos = envelope.tos},
                   true);
        append(&frame, &header, sizeof(header));
    } else {
        struct ipv6_header header;

        ipv6_write(&header,
                   &(struct ipv6_fields){from, to, (uint16_t)(envelope.extensions_length + length),
                                         envelope.extensions ? envelope.first_extension : protocol,
                                         ttl, envelope.tos});
        append(&frame, &header, sizeof(header));
        append(&frame, envelope.extensions, envelope.extensions_length);
    }
    append(&frame, payload, length);
    return frame;
}

struct frame icmp_frame(struct envelope envelope, const void *message, size_t length)
{
    struct ip_address from = address(envelope.from);
    struct ip_address to = address(envelope.to);
    uint8_t protocol4 = *(const uint8_t *)message == IGMP_TYPE_QUERY ? IPPROTO_IGMP : IPPROTO_ICMP;
    struct frame frame =
        ip_frame(envelope, ip_is_v4(&to) ? protocol4 : IPPROTO_ICMPV6, message, length);

    icmp_seal((struct icmp_header *)(frame.bytes + frame.length - length),
              checksum_add(icmp_pseudo_sum(&from, &to, length), message, length));
    return frame;
}

struct frame datagram_frame(struct envelope envelope, uint16_t from_port, uint16_t to_port,
                            size_t length)
{
    uint8_t bytes[FRAME_ROOM];
    struct udp_header *header = (struct udp_header *)bytes;

    fill_pattern(bytes + sizeof(*header), 0, length);
    udp_write(header, &(struct endpoint){address(envelope.from), htons(from_port)},
              &(struct endpoint){address(envelope.to), htons(to_port)}, length);
    udp_finish(header, checksum_add(0, header + 1, length));
    return ip_frame(envelope, IPPROTO_UDP, bytes, sizeof(*header) + length);
}

struct frame error_frame(uint8_t type, uint8_t code, uint32_t rest, const char *destination)
{
    enum ip_family family = strchr(destination, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
    struct frame quoted = datagram_frame(BETWEEN(ours[family], destination), PORT, PEER_PORT, 20);
    struct frame message = {0};

    append(&message, &(struct icmp_header){type, code, 0, htonl(rest)}, sizeof(struct icmp_header));
    append(&message, quoted.bytes + IP_AT, quoted.length - IP_AT);
    return icmp_frame(BETWEEN(peers[family], ours[family]), message.bytes, message.length);
}

void give(struct frame frame)
{
    inject(frame.bytes, frame.length, 0);
}

void give_datagram(struct envelope envelope, size_t length)
{
    give(datagram_frame(envelope, PEER_PORT, PORT, length));
}

void give_echo_request(struct envelope envelope, size_t length)
{
    uint8_t message[FRAME_ROOM] = {strchr(envelope.to, ':') ? ICMP6_TYPE_ECHO_REQUEST
                                                            : ICMP_TYPE_ECHO_REQUEST};

    give(icmp_frame(envelope, message, length));
}

/* These two return the length of the headers. */

static size_t read_ipv4(const uint8_t *bytes, size_t length, struct sent *sent)
{
    struct ipv4_fields ip;

    assert_int_equal(ipv4_parse(bytes, length, length, false, &ip), IPV4_VALID);
    sent->from = ip_from_v4(ip.source);
    sent->to = ip_from_v4(ip.destination);
    sent->protocol = ip.protocol;
    sent->ttl = ip.ttl;
    sent->length = ip.payload_length;
    sent->has_router_alert = ip.header_length == 24 && memcmp(bytes + 20, "\x94\4\0\0", 4) == 0;
    return ip.header_length;
}

static size_t read_ipv6(const uint8_t *bytes, size_t length, struct sent *sent)
{
    const uint8_t *next = bytes + sizeof(struct ipv6_header);
    struct ipv6_fields ip;

    assert_true(ipv6_parse(bytes, length, &ip));
    assert_true(sizeof(struct ipv6_header) + ip.payload_length <= length);
    sent->has_router_alert =
        ip.next_header == IPPROTO_HOPOPTS && memcmp(next + 1, "\0\5\2\0\0\1\0", 7) == 0;

    size_t skipped = sent->has_router_alert ? 8 : 0;

    sent->from = ip.source;
    sent->to = ip.destination;
    sent->protocol = skipped ? next[0] : ip.next_header;
    sent->ttl = ip.hop_limit;
    sent->length = ip.payload_length - skipped;
    return sizeof(struct ipv6_header) + skipped;
}

struct sent take_sent(void)
{
    uint8_t bytes[FRAME_ROOM];
    size_t length = take_bytes(bytes, sizeof(bytes));
    const struct ethernet_header *ethernet = (const void *)bytes;
    const struct vlan_tag *tag = (const void *)(ethernet + 1);
    bool is_tagged = ethernet->type == htons(ETHER_TYPE_VLAN);
    uint16_t type = ntohs(is_tagged ? tag->type : ethernet->type);
    size_t at = IP_AT + (is_tagged ? sizeof(*tag) : 0);
    struct sent sent = {.mac = ethernet->destination, .vlan = is_tagged ? ntohs(tag->control) : 0};

    assert_true(type == ETHER_TYPE_IPV4 || type == ETHER_TYPE_IPV6);
    assert_mac(ethernet->source, mac_of(US));
    at += (type == ETHER_TYPE_IPV4 ? read_ipv4 : read_ipv6)(bytes + at, length - at, &sent);
    memcpy(sent.payload, bytes + at, sent.length);
    if (sent.protocol != IPPROTO_UDP && sent.protocol != IPPROTO_FRAGMENT)
        assert_true(checksum_valid(checksum_add(icmp_pseudo_sum(&sent.from, &sent.to, sent.length),
                                                sent.payload, sent.length)));
    return sent;
}

void assert_mac(struct mac_address found, struct mac_address expected)
{
    assert_memory_equal(&found, &expected, sizeof(found));
}
