/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/raw.h"

#include "poller/net/output.h"
#include "wire/icmp.h"

int raw_read_destination(const struct socket *socket, const struct outgoing *message,
                         const union socket_address *address, struct dst_request *request)
{
    int family = socket->is_ipv6 ? AF_INET6 : AF_INET;
    union socket_address named = *address;

    if (!socket->is_ipv6 && message->length > UINT16_MAX)
        return -EMSGSIZE;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!message->address) {
        request->to.address = socket->sock->binding.remote.address;
        return ip_is_any(&request->to.address) ? -EDESTADDRREQ : 0;
    }
    if (message->address_size < (socket->is_ipv6 ? LEAST_IPV6_ADDRESS_SIZE : sizeof(named.v4)))
        return -EINVAL;
    if (named.family != family && named.family != AF_UNSPEC)
        return -EAFNOSUPPORT;
    named.family = (sa_family_t)family;
    request->to.address = endpoint_of(&named).address;
    if (!socket->is_ipv6)
        return 0;
    /* IPv6 has the protocol in the port's place. */
    if (named.v6.sin6_port && ntohs(named.v6.sin6_port) != socket->raw_protocol &&
        socket->raw_protocol != IPPROTO_RAW)
        return -EINVAL;
    if (ip_needs_interface(&request->to.address) && named.v6.sin6_scope_id)
        request->index = (int)named.v6.sin6_scope_id;
    return ip_is_v4(&request->to.address) ? -ENETUNREACH : 0;
}

void raw_adapt_dst(const struct socket *socket, unsigned link_mtu, struct dst *dst)
{
    dst->meta.protocol = socket->raw_protocol;
    dst->meta.flags |= PACKET_RAW;
    dst->max_payload += sizeof(struct udp_header);
    dst->is_plain = false;
    dst->is_shut = false; /* Linux lets a raw socket go on sending */
    if (sock_has(socket->sock, FLAG_HDRINCL)) {
        dst->meta.flags |= PACKET_HDRINCL;
        dst->mtu = dst->max_payload = RTE_MIN(link_mtu, (unsigned)UINT16_MAX);
    }
}

static uint8_t first_byte(const struct outgoing *message)
{
    const struct iovec *part = message->parts;

    while (part->iov_len == 0)
        part++;
    return *(const uint8_t *)part->iov_base;
}

static bool needs_checksum(const struct packet *meta)
{
    return !(meta->flags & PACKET_HDRINCL) && meta->protocol == IPPROTO_ICMPV6 &&
           !ip_is_v4(&meta->destination);
}

int raw_check(const struct packet *meta, const struct outgoing *message)
{
    enum ip_family family = ip_family_of(&meta->destination);

    if (needs_checksum(meta) && !(message->flags & MSG_MORE))
        return message->length < offsetof(struct icmp_header, checksum) + sizeof(uint16_t) ? -EINVAL
                                                                                           : 0;
    if (!(meta->flags & PACKET_HDRINCL))
        return 0;
    if (message->length < ip_header_size(family))
        return -EINVAL;

    size_t header =
        family == FAMILY_IPV4 ? ipv4_header_length(first_byte(message)) : ip_header_size(family);

    return header < ip_header_size(family) || header > message->length ? -EINVAL : 0;
}

void raw_finish(struct rte_mbuf *mbuf)
{
    const uint8_t *bytes = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    struct packet *meta = packet_of(mbuf);

    if (meta->flags & PACKET_HDRINCL) {
        meta->tos =
            ip_is_v4(&meta->destination) ? bytes[1] : (uint8_t)(bytes[0] << 4 | bytes[1] >> 4);
    } else if (needs_checksum(meta)) {
        struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);

        header->checksum = 0;
        icmp_seal(header, packet_sum(mbuf) +
                              icmp_pseudo_sum(&meta->source, &meta->destination, mbuf->pkt_len));
    }
}
