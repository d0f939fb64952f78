/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/raw.h"

#include "poller/net/output.h"
#include "wire/icmp.h"

int raw_open(struct socket *socket)
{
    struct sock *sock = socket->sock;
    struct binding *binding = &sock->binding;
    struct l4_switch *l4 = &socket->engine->shared->l4_switch;
    int result = socket_make_rings(socket);

    if (result < 0 || (result = socket_change_begin(socket)) < 0)
        return result;
    binding->protocol = socket->raw_protocol;
    binding->local.port = htons(socket->raw_protocol);
    binding->v6_only = socket->is_ipv6;
    binding->age = ++l4->bindings_made;
    switch_insert(l4, binding);
    if (socket->raw_protocol == IPPROTO_RAW)
        atomic_fetch_or(&sock->flags, FLAG_HDRINCL);
    socket_change_end(socket);
    return 0;
}

static bool has_own_link(const struct interface_table *interfaces, int device)
{
    for (unsigned i = 0; i < interfaces->count; i++)
        if (!interfaces->entries[i].is_shared &&
            (!device || interfaces->entries[i].index == device))
            return true;
    return false;
}

/* Clears the address's host bits. */
static int check_prefix(const struct socket *socket, struct ip_prefix *prefix)
{
    const struct shared *shared = socket->engine->shared;
    const struct binding *binding = &socket->sock->binding;
    struct ip_address mask = prefix_mask(prefix);

    prefix->address =
        (struct ip_address){prefix->address.high & mask.high, prefix->address.low & mask.low};
    if (!has_own_link(&shared->interfaces, binding->device))
        return -EOPNOTSUPP;
    if (prefix->length == prefix_max_length(prefix) &&
        route_classify(&shared->interfaces, &prefix->address) != DESTINATION_REMOTE)
        return -EADDRINUSE;
    return switch_admits_prefix(&shared->l4_switch, binding, prefix);
}

/* Under engine_lock(). `prefix_length` is -1 for a plain address. */
static int take_address(struct socket *socket, const struct bind_request *request,
                        int prefix_length)
{
    struct shared *shared = socket->engine->shared;
    struct binding *binding = &socket->sock->binding;
    struct ip_prefix prefix = {request->local.address, (uint8_t)RTE_MAX(prefix_length, 0)};
    int result = prefix_length < 0 ? 0 : check_prefix(socket, &prefix);

    if (result < 0)
        return result;
    switch_remove(&shared->l4_switch, binding);
    socket_forget_address(socket);
    switch_readdress(&shared->l4_switch, binding, &prefix.address);
    binding->device = request->device;
    binding->has_prefix = prefix_length >= 0;
    binding->prefix_length = prefix.length;
    switch_insert(&shared->l4_switch, binding);
    sockets_changed_on_port(shared, RAW_PLACE);
    socket->keeps_address = true;
    if (prefix_length < 0 &&
        route_classify(&shared->interfaces, &prefix.address) == DESTINATION_LOCAL)
        socket->sources[socket_family(socket)] = prefix.address;
    return 0;
}

/* As in Linux, it may be bound again until it is connected, and the port is ignored. */
int raw_bind(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    const struct binding *binding = &socket->sock->binding;
    int prefix_length = socket->sock->settings.prefix_length;
    union socket_address address;
    int result = address_import(&address, given, size);

    if (result < 0 || binding->has_prefix || !ip_is_any(&binding->remote.address))
        return result < 0 ? result : -EINVAL;

    struct bind_request request = {endpoint_of(&address), binding->device, binding->v6_only};

    result = socket_check_address(socket, &address, size, &request);
    if (result < 0 && (result != -EADDRNOTAVAIL || prefix_length < 0))
        return result;
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    result = take_address(socket, &request, prefix_length);
    engine_unlock(socket->engine);
    socket_invalidate_dsts(socket);
    return result;
}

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
