/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/dst.h"

#include "lib/socket/cork.h"
#include "lib/socket/pacing.h"
#include "lib/socket/raw.h"

enum {
    DST_PROBES = 4, /* an entry lies at most this far from its hash */
    /*
     * A dst in use is worked out again this often, from tables in memory. That tells the neighbour
     * table, the kernel's routes and conntrack that the flow is alive.
     */
    DST_LIFETIME_MS = 1000,
    LOOPBACK_IPV6_MTU = 65536,
};

/* A `control_size` that no message has. */
#define MATCHES_NOTHING UINT32_MAX

static uint32_t link_mtu(const struct shared *shared, const struct route *route)
{
    if (route->mtu)
        return route->mtu;
    if (route->kind == DESTINATION_LOCAL || route->interface == INTERFACE_LOOPBACK)
        return ip_is_v4(&route->source) ? IPV4_MAX_LENGTH : LOOPBACK_IPV6_MTU;
    return shared->interfaces.entries[route->interface].mtu;
}

/* As reported, so perhaps below PATH_LEAST_IPV4_MTU. */
static uint32_t narrowest_mtu(const struct shared *shared, const struct route *route,
                              const struct ip_address *destination)
{
    uint32_t reported = path_mtu(&shared->paths, destination);

    return reported == UINT16_MAX ? link_mtu(shared, route)
                                  : RTE_MIN(reported, link_mtu(shared, route));
}

int dst_connected_mtu(const struct socket *socket)
{
    struct dst_request request = dst_to_peer(socket);
    struct route route;
    int result = ip_is_any(&request.to.address) ? -ENOTCONN : dst_route(socket, &request, &route);

    if (result < 0 && result != -EACCES)
        return -ENOTCONN;
    return (int)RTE_MAX(narrowest_mtu(socket->engine->shared, &route, &request.to.address),
                        (uint32_t)PATH_LEAST_IPV4_MTU);
}

static enum dst_target target_of(const struct socket *socket, const struct route *route,
                                 const struct packet *meta)
{
    if (route->kind == DESTINATION_LOCAL || route->interface == INTERFACE_LOOPBACK)
        return DST_LOCAL;
    if (route->kind != DESTINATION_MULTICAST)
        return route->kind == DESTINATION_BROADCAST ? DST_PORT_AND_LOCAL : DST_PORT;

    /* Linux goes by the socket's family, not the group's. */
    bool loops = sock_has(socket->sock,
                          socket->is_ipv6 ? FLAG_IPV6_MULTICAST_LOOP : FLAG_IP_MULTICAST_LOOP) &&
                 !ip_is_loopback(&route->source);

    if (meta->ttl > 0 && ip_scope(&meta->destination) > SCOPE_INTERFACE)
        return loops ? DST_PORT_AND_LOCAL : DST_PORT;
    return loops ? DST_LOCAL : DST_NOWHERE;
}

static void set_sizes(const struct socket *socket, const struct dst_request *request,
                      const struct route *route, struct dst *dst)
{
    const struct shared *shared = socket->engine->shared;
    const struct interface *interface = &shared->interfaces.entries[route->interface];
    const struct socket_settings *settings = &socket->sock->settings;
    enum ip_family family = ip_family_of(&request->to.address);
    uint32_t headers = (uint32_t)(ip_header_size(family) + sizeof(struct udp_header));
    int mode = settings->of[family].mtu_discovery;
    uint32_t mtu = mode >= IP_PMTUDISC_PROBE ? link_mtu(shared, route)
                                             : narrowest_mtu(shared, route, &request->to.address);
    bool may_fragment =
        (mode < IP_PMTUDISC_DO || mode == IP_PMTUDISC_OMIT) && !request->dont_fragment;

    if (mode == IP_PMTUDISC_DO || mode == IP_PMTUDISC_PROBE ||
        (mode == IP_PMTUDISC_WANT && mtu >= PATH_LEAST_IPV4_MTU))
        dst->meta.flags = PACKET_DONT_FRAGMENT;
    if (family == FAMILY_IPV6 && settings->ipv6_mtu)
        mtu = RTE_MIN(mtu, (uint32_t)settings->ipv6_mtu);
    dst->mtu = RTE_MAX(mtu, (uint32_t)PATH_LEAST_IPV4_MTU);
    dst->meta.mtu = (uint16_t)RTE_MIN(dst->mtu, (uint32_t)UINT16_MAX);
    dst->segment_size = (uint16_t)request->segment_size;
    dst->header_size = (uint16_t)(output_link_header_size(interface) + headers);
    dst->headroom = dst->header_size + (interface->is_overlay ? VXLAN_MAX_OUTER_HEADERS : 0);

    uint32_t unfragmented = dst->mtu - headers;

    dst->max_payload = (!may_fragment || route->is_narrowed) && !dst->segment_size ? unfragmented
                       : family == FAMILY_IPV4                                     ? UDP_MAX_PAYLOAD
                                               : UDP_MAX_IPV6_PAYLOAD;
    dst->offload_limit = interface->sums_udp ? unfragmented + 1 : 0;
    if (dst->target == DST_PORT && !dst->is_shut)
        dst->plain_limit =
            RTE_MIN(unfragmented, dst->segment_size ? dst->segment_size : UINT32_MAX) + 1;
}

static void adapt_to_raw(const struct socket *socket, const struct route *route, struct dst *dst)
{
    dst->meta.protocol = socket->raw_protocol;
    dst->meta.flags |= PACKET_RAW;
    dst->max_payload += sizeof(struct udp_header);
    dst->plain_limit = dst->segment_size = 0;
    dst->is_shut = false; /* Linux lets a raw socket go on sending */
    if (sock_has(socket->sock, FLAG_HDRINCL)) {
        dst->meta.flags |= PACKET_HDRINCL;
        dst->mtu = dst->max_payload =
            RTE_MIN(link_mtu(socket->engine->shared, route), (uint32_t)UINT16_MAX);
    }
}

static void apply_route(const struct socket *socket, const struct dst_request *request,
                        const struct route *route, struct dst *dst)
{
    const struct family_settings *settings =
        &socket->sock->settings.of[ip_family_of(&request->to.address)];
    int ttl = route->kind == DESTINATION_MULTICAST ? settings->multicast_ttl : settings->ttl;

    dst->meta = (struct packet){
        .destination = request->to.address,
        .protocol = IPPROTO_UDP,
        .ttl = (uint8_t)(request->ttl >= 0 ? request->ttl : ttl),
        .tos = (uint8_t)request->tos,
    };
    route_apply(&socket->engine->shared->interfaces, route, &dst->meta);
    dst->ports = (struct udp_header){socket->sock->binding.local.port, request->to.port, 0, 0};
    dst->target = target_of(socket, route, &dst->meta);
    dst->is_shut = sock_has(socket->sock, FLAG_SHUT_WRITE);
    set_sizes(socket, request, route, dst);
    if (socket->raw_protocol)
        adapt_to_raw(socket, route, dst);
}

int dst_resolve(const struct socket *socket, const struct tx_message *message, struct dst *dst)
{
    struct ksock_verdict verdict;
    struct dst_request request;
    struct route route = {0};

    /* Read first: another process may change a shared socket meanwhile. */
    uint64_t version = load_acquire(&socket->sock->version);

    memset(dst, 0, offsetof(struct dst, control));
    dst->paths_version = load_acquire(&socket->engine->shared->paths.version);
    if (message->address) {
        dst->address_size = message->address_size;
        address_import(&dst->address, message->address, message->address_size);
    }

    int result = dst_request_read(socket, message, &dst->address, &request);

    bool is_understood = result == 0;

    result = ksock_route(socket, &request, result, message->flags, &route, &verdict);
    if (result < 0)
        return result;
    dst->kernel_route = verdict.kernel_route;
    if (verdict.via_kernel)
        dst->target = DST_KERNEL;
    else
        apply_route(socket, &request, &route, dst);
    if (unlikely(peer_ops()) && !socket->raw_protocol &&
        peer_ops()->route((struct socket *)socket, &request, is_understood ? message : NULL, dst) ==
            PEER_NOT_YET)
        verdict.is_transient = true;
    if (dst->peer.flow)
        dst->plain_limit = 0;
    if (!verdict.is_transient)
        dst->socket_version = version;
    return 0;
}

/* For control messages that have been found to be well-formed. */
static void remember_control(struct dst *dst, const struct tx_message *message)
{
    struct cmsghdr header;

    dst->control_size = (uint32_t)message->control_size;
    memcpy(dst->control, message->control, dst->control_size);
    memset(dst->control_mask, 0, dst->control_size);
    for (size_t at = 0; at + sizeof(header) <= dst->control_size;
         at += CMSG_ALIGN(header.cmsg_len)) {
        memcpy(&header, dst->control + at, sizeof(header));
        memset(dst->control_mask + at, UINT8_MAX, header.cmsg_len);
    }
}

/* Whether dst_matches() may read as much of the message as it wants to, and nothing else counts. */
static bool is_cacheable(const struct tx_message *message)
{
    sa_family_t family;

    if (!dst_flags_allow_caching(message->flags) || message->control_size > DST_MAX_CONTROL ||
        (message->control_size > 0 && message->control_size < sizeof(struct cmsghdr)))
        return false;
    if (!message->address || message->address_size < sizeof(struct sockaddr_in))
        return !message->address;
    memcpy(&family, message->address, sizeof(family));
    return family != AF_INET6 || message->address_size >= sizeof(struct sockaddr_in6);
}

void dst_cache_init(struct dst_cache *cache)
{
    for (unsigned i = 0; i < DST_CACHE_SIZE; i++)
        cache->slots[i] = &cache->entries[i];
}

/* The message's own entry, current or not, or else the one that expires first. It moves to the
 * message's slot. */
static struct dst *find_entry(struct dst_cache *cache, const struct socket *socket,
                              const struct tx_message *message)
{
    unsigned hash = dst_hash(socket, message);
    struct dst **chosen = &cache->slots[hash];

    for (unsigned i = 0; i < DST_PROBES; i++) {
        struct dst **slot = &cache->slots[(hash + i) % DST_CACHE_SIZE];
        bool is_own = (*slot)->socket_version == load_relaxed(&socket->sock->version) &&
                      dst_matches(*slot, message);

        if (is_own || (*slot)->expires_at < (*chosen)->expires_at)
            chosen = slot;
        if (is_own)
            break;
    }

    struct dst *dst = *chosen;

    *chosen = cache->slots[hash];
    return cache->slots[hash] = dst;
}

static void refresh_template(struct dst *dst, const struct socket *socket, uint64_t now)
{
    if (dst->target != DST_PORT && dst->target != DST_PORT_AND_LOCAL) {
        dst->template.generation = load_relaxed(&socket->engine->template_generation);
        return;
    }
    engine_make_template(socket->engine, &dst->template, &dst->meta, &dst->ports, now);
    dst->frame_limit = dst->meta.flags & PACKET_RAW ? 0 : dst->template.payload_limit;
    if (dst->segment_size)
        dst->frame_limit = RTE_MIN(dst->frame_limit, dst->segment_size + 1U);
}

/* For an entry that has just been given a route. */
static void activate(struct dst *dst, const struct socket *socket, uint64_t now)
{
    dst->expires_at = now + ticks_from_ms(DST_LIFETIME_MS);
    dst->is_paced = sends_are_paced(socket->engine->shared);
    dst->template.generation = load_relaxed(&socket->engine->template_generation) - 1;
}

static NOINLINE struct dst *unrouted(struct dst_cache *cache, enum dst_target target, int error)
{
    cache->uncached =
        (struct dst){.control_size = MATCHES_NOTHING, .target = target, .error = error};
    return &cache->uncached;
}

/* Returns `dst`, or the uncached entry for a send that fails or belongs to a cork. */
static struct dst *refill(struct dst_cache *cache, struct dst *dst, struct socket *socket,
                          const struct tx_message *message)
{
    pthread_mutex_lock(&socket->lock);

    int result = socket_prepare_to_send(socket);
    bool is_corked = cork_applies(socket, message->flags);

    /* In the pipeline -EAGAIN means to wait for room, so the lack of a free port is renamed. */
    if (result == -EAGAIN)
        result = -EADDRINUSE;
    if (result == 0 && !is_corked)
        result = dst_resolve(socket, message, dst);
    pthread_mutex_unlock(&socket->lock);
    if (result == 0 && !is_corked)
        return dst;
    return unrouted(cache, result < 0 ? DST_ERROR : DST_CORK, result);
}

NOINLINE struct dst *dst_miss(struct dst_cache *cache, struct socket *socket,
                              struct tx_message message, uint64_t now)
{
    struct dst *dst =
        is_cacheable(&message) ? find_entry(cache, socket, &message) : &cache->uncached;

    if (dst == &cache->uncached || !dst_is_current(dst, socket, now) ||
        !dst_matches(dst, &message)) {
        dst = refill(cache, dst, socket, &message);
        if (dst == &cache->uncached)
            dst->control_size = MATCHES_NOTHING;
        else if (dst->socket_version && message.control_size > 0)
            remember_control(dst, &message);
        activate(dst, socket, now);
    }
    if (!dst_has_current_template(dst, socket))
        refresh_template(dst, socket, now);
    return dst;
}

static NOINLINE void begin_forwarding(struct dst_cache *cache, struct socket *socket, uint64_t now)
{
    struct dst *dst = &cache->forwarding;

    *dst = (struct dst){
        .paths_version = load_acquire(&socket->engine->shared->paths.version),
        .control_size = MATCHES_NOTHING,
        .meta = {.protocol = socket->raw_protocol, .flags = PACKET_RAW | PACKET_HDRINCL},
    };
    pthread_mutex_lock(&socket->lock);
    /* An address of its own may keep the socket to an overlay's routes. */
    if (socket_prepare_to_send(socket) == 0 &&
        ip_is_any(&socket->sock->sources[socket_family(socket)]))
        dst->plain_limit = UINT32_MAX;
    dst->socket_version = load_relaxed(&socket->sock->version);
    cache->forwarding_device = socket->sock->binding.device;
    pthread_mutex_unlock(&socket->lock);
    activate(dst, socket, now);
}

FLATTEN NOINLINE struct dst *dst_forward(struct dst_cache *cache, struct socket *socket,
                                         struct tx_message message, uint64_t now)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const union socket_address *address = message.address;
    struct dst *dst = &cache->forwarding;
    struct route route;

    if (!address || address->family != (socket->is_ipv6 ? AF_INET6 : AF_INET))
        return unrouted(cache, DST_ERROR, -EINVAL);
    if (unlikely(!dst_is_current(dst, socket, now)))
        begin_forwarding(cache, socket, now);
    dst->meta.destination = endpoint_of(address).address;
    if (ip_is_v4(&dst->meta.destination) == socket->is_ipv6 ||
        route_onward(interfaces, &dst->meta.destination, cache->forwarding_device, &route) < 0)
        return unrouted(cache, DST_ERROR, -EINVAL);

    const struct interface *interface = &interfaces->entries[route.interface];

    if (message.length > interface->mtu || !raw_can_forward(&dst->meta, &message))
        return unrouted(cache, DST_ERROR, -EINVAL);
    if (route.interface != dst->meta.interface || !ip_equal(&route.next_hop, &dst->meta.next_hop) ||
        !dst_has_current_template(dst, socket)) {
        route_apply(interfaces, &route, &dst->meta);
        dst->headroom = output_link_header_size(interface) +
                        (interface->is_overlay ? VXLAN_MAX_OUTER_HEADERS : 0);
        dst->template.generation--;
        refresh_template(dst, socket, now);
    }
    return dst;
}
