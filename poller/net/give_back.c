/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/give_back.h"

#include "poller/hints.h"
#include "poller/net/output.h"

#include <sys/socket.h>

struct whole_packet {
    union {
        struct ipv4_header v4;
        struct ipv6_header v6;
    } ip;
    struct udp_header udp;
    char payload[UDP_MAX_IPV6_PAYLOAD];
};

static ssize_t send_raw(const struct shared *shared, const struct packet *packet,
                        struct whole_packet *whole, size_t length)
{
    uint16_t ip_length = (uint16_t)(sizeof(whole->udp) + length);
    enum ip_family family = ip_family_of(&packet->destination);
    struct iovec parts[] = {{&whole->ip, ip_header_size(family)}, {&whole->udp, ip_length}};
    struct sockaddr_in v4 = {AF_INET, 0, {ip_to_v4(&packet->destination)}, {0}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    struct msghdr message = {&v4, sizeof(v4), parts, RTE_DIM(parts), NULL, 0, 0};

    if (family == FAMILY_IPV4) {
        ipv4_write(&whole->ip.v4,
                   &(struct ipv4_fields){.source = ip_to_v4(&packet->source),
                                         .destination = v4.sin_addr.s_addr,
                                         .payload_length = ip_length,
                                         .protocol = IPPROTO_UDP,
                                         .ttl = packet->ttl,
                                         .tos = packet->tos},
                   true);
    } else {
        ipv6_write(&whole->ip.v6,
                   &(struct ipv6_fields){packet->source, packet->destination, ip_length,
                                         IPPROTO_UDP, packet->ttl, packet->tos});
        ip_write(&v6.sin6_addr, &packet->destination);
        v6.sin6_scope_id = (uint32_t)shared->interfaces.entries[packet->interface].index;
        message.msg_name = &v6;
        message.msg_namelen = sizeof(v6);
    }
    return sendmsg(shared->raw_sockets[family], &message, MSG_DONTWAIT);
}

SLOW_PATH void give_back(struct engine *engine, struct rte_mbuf *payload, uint16_t port)
{
    static struct whole_packet packets[MAX_ENGINES];
    struct whole_packet *whole = &packets[engine->queue];
    const struct packet *packet = packet_of(payload);
    uint32_t step = packet->flags & PACKET_SEGMENTED ? payload->tso_segsz : payload->pkt_len;
    /* What was for an address of udpdk's own the kernel would send on. */
    bool is_given = packet->interface == INTERFACE_LOOPBACK ||
                    engine->shared->interfaces.entries[packet->interface].is_shared;

    for (uint32_t at = 0; is_given && (at == 0 || at < payload->pkt_len); at += RTE_MAX(step, 1U)) {
        size_t length = RTE_MIN(step, payload->pkt_len - at);

        packet_read_at(payload, at, whole->payload, length);
        udp_write(&whole->udp, &(struct endpoint){packet->source, packet->queued.source_port},
                  &(struct endpoint){packet->destination, port}, length);
        udp_finish(&whole->udp, checksum_add(0, whole->payload, length));
        is_given = send_raw(engine->shared, packet, whole, length) >= 0;
    }
    if (is_given)
        rte_pktmbuf_free(payload);
    else
        drop(&engine->drops, DROP_NO_SOCKET, payload);
}
