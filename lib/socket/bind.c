/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding a socket: its place in the L4 switch. The checks are in Linux's order. */
#include "lib/socket/control.h"

#include <sys/random.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

void socket_forget_address(struct socket *socket)
{
    struct ip_address any = ip_any(socket_family(socket));

    switch_readdress(&socket->engine->shared->l4_switch, &socket->sock->binding, &any);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        socket->sock->sources[family] = ip_any(family);
}

static int take_port(struct socket *socket, const struct bind_request *request)
{
    struct binding *binding = &socket->sock->binding;
    struct endpoint local = request->local;
    int port = socket_port_of_ksock(socket, request);
    uint32_t random = 0;

    if (port < 0)
        return port;
    local.port = (uint16_t)port;
    /* Ports should be hard to guess (RFC 6056). libc's call is a cancellation point. */
    if (local.port == 0 && syscall(SYS_getrandom, &random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uint32_t)clock_now();

    int result = socket_make_rings(socket);

    if (result < 0)
        return result;
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    bool was_v6_only = binding->v6_only;

    binding->device = request->device;
    binding->v6_only = request->v6_only;
    result = switch_bind(&socket->engine->shared->l4_switch, binding, &local, random);
    if (result < 0) {
        binding->v6_only = was_v6_only;
        socket_forget_address(socket);
    }
    socks_changed_on_port(socket->engine->shared, binding->local.port);
    engine_unlock(socket->engine);
    return result;
}

int socket_autobind(struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;

    if (binding->local.port != 0 || ksock_is_released(socket))
        return 0;

    int result = take_port(
        socket, &(struct bind_request){binding->local, binding->device, binding->v6_only});

    return result == -EADDRINUSE ? -EAGAIN : result;
}

static bool is_foreign(const struct interface_table *interfaces, const struct ip_address *address)
{
    return !ip_is_any(address) && route_classify(interfaces, address) == DESTINATION_REMOTE;
}

static int check_ipv4(const struct interface_table *interfaces, const union socket_address *address,
                      socklen_t size, const struct bind_request *request)
{
    if (size < sizeof(address->v4))
        return -EINVAL;
    if (address->family != AF_INET &&
        (address->family != AF_UNSPEC || !ip_is_any(&request->local.address)))
        return -EAFNOSUPPORT;
    return is_foreign(interfaces, &request->local.address) ? -EADDRNOTAVAIL : 0;
}

static int check_link_scope(const struct interface_table *interfaces, uint32_t scope,
                            struct bind_request *request)
{
    if (scope)
        request->device = (int)scope;
    if (!request->device)
        return -EINVAL;

    int place = interface_by_index(interfaces, request->device);

    if (place < 0)
        return place;
    return ip_is_multicast(&request->local.address) ||
                   interface_has_address(&interfaces->entries[place], &request->local.address)
               ? 0
               : -EADDRNOTAVAIL;
}

static int check_ipv6(const struct socket *socket, const union socket_address *address,
                      socklen_t size, struct bind_request *request)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const struct ip_address *ip = &request->local.address;

    if (size < LEAST_IPV6_ADDRESS_SIZE)
        return -EINVAL;
    if (address->family != AF_INET6)
        return -EAFNOSUPPORT;
    if ((socket->sock->binding.local.port != 0 && !socket->raw_protocol) ||
        (ip_is_v4(ip) && request->v6_only))
        return -EINVAL;
    request->v6_only |= !ip_is_v4(ip) && !ip_is_any(ip);
    if (ip_needs_interface(ip))
        return check_link_scope(interfaces, address->v6.sin6_scope_id, request);
    return is_foreign(interfaces, ip) ? -EADDRNOTAVAIL : 0;
}

void socket_set_device(struct socket *socket, int device)
{
    struct binding *binding = &socket->sock->binding;
    struct shared *shared = socket->engine->shared;

    if (device != binding->device && engine_lock(socket->engine) == 0) {
        switch_remove(&shared->l4_switch, binding);
        binding->device = device;
        switch_insert(&shared->l4_switch, binding);
        socks_changed_on_port(shared, binding_place(binding));
        engine_unlock(socket->engine);
        socket_invalidate_dsts(socket);
    }
}

int socket_bind_checked(struct socket *socket, const struct bind_request *request, bool is_local)
{
    const struct ip_address *ip = &request->local.address;
    int result = socket->sock->binding.local.port != 0 ? -EINVAL : take_port(socket, request);

    if (result < 0)
        return result;
    /* One that is bound to a group or a broadcast address sends from the route's, unless mapped. */
    socket->sock->sources[FAMILY_IPV4] =
        ip_is_v4(ip) && (is_local || socket->is_ipv6) ? *ip : ip_any(FAMILY_IPV4);
    if (ip_is_v4(ip) || !ip_is_multicast(ip))
        socket->sock->sources[FAMILY_IPV6] = *ip;
    socket->sock->keeps_address |= !ip_is_any(ip) || (socket->is_ipv6 && ip_is_v4(ip));
    socket->sock->keeps_port = request->local.port != 0;
    return 0;
}

int socket_open_raw(struct socket *socket)
{
    struct binding *binding = &socket->sock->binding;
    struct l4_switch *l4 = &socket->engine->shared->l4_switch;
    int result = socket_make_rings(socket);

    if (result < 0)
        return result;
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;
    binding->protocol = socket->raw_protocol;
    binding->local.port = htons(socket->raw_protocol);
    binding->v6_only = socket->is_ipv6;
    binding->age = ++l4->bindings_made;
    switch_insert(l4, binding);
    if (socket->raw_protocol == IPPROTO_RAW)
        atomic_fetch_or(&socket->sock->flags, FLAG_HDRINCL);
    engine_unlock(socket->engine);
    return 0;
}

static int restore_addresses(struct socket *socket, const struct binding *image)
{
    struct shared *shared = socket->engine->shared;
    struct binding *binding = &socket->sock->binding;
    struct ip_prefix prefix = {image->local.address, image->prefix_length};
    bool has_prefix = socket->raw_protocol && image->has_prefix;

    if (has_prefix && !binding->has_prefix &&
        (prefix.length > prefix_max_length(&prefix) ||
         switch_admits_prefix(&shared->l4_switch, binding, &prefix) < 0))
        return -EADDRINUSE;
    switch_remove(&shared->l4_switch, binding);
    if (socket->raw_protocol || binding->local.port == 0) {
        switch_readdress(&shared->l4_switch, binding, &image->local.address);
        binding->device = image->device;
    }
    binding->has_prefix = has_prefix;
    binding->prefix_length = has_prefix ? prefix.length : 0;
    binding->remote = image->remote;
    binding->former_peer = image->former_peer;
    binding->connection_age = ++shared->l4_switch.bindings_made;
    switch_insert(&shared->l4_switch, binding);
    socks_changed_on_port(shared, binding_place(binding));
    return 0;
}

/* A sibling may have done it already. */
int socket_restore(struct socket *socket, const struct binding *image)
{
    struct sock *sock = socket->sock;
    struct binding *binding = &sock->binding;
    int steering = sock->settings.steering;
    int result = 0;

    if (binding->local.port == 0) {
        binding->has_ksock = image->has_ksock;
        binding->groups_by_ksock = image->groups_by_ksock;
        binding->v6_only = image->v6_only;
        binding->reuse_address = image->reuse_address;
        binding->reuse_port = image->reuse_port;
        if (image->local.port != 0 && !ksock_is_released(socket))
            result = take_port(socket,
                               &(struct bind_request){image->local, image->device, image->v6_only});
    }
    if (result < 0 || (result = engine_lock(socket->engine)) < 0)
        return result;
    result = restore_addresses(socket, image);
    engine_unlock(socket->engine);
    if (steering > 0 && steering <= UDPDK_STEER_INNER && !owner_is_gone)
        sock_set_steering(socket->engine, sock, steering);
    return result;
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

/* A raw socket has no port. With UDPDK_PREFIX_LENGTH it takes a whole prefix. */
static int bind_raw(struct socket *socket, const struct bind_request *request)
{
    struct shared *shared = socket->engine->shared;
    struct binding *binding = &socket->sock->binding;
    int length = socket->sock->settings.prefix_length;
    struct ip_prefix prefix = {request->local.address, (uint8_t)RTE_MAX(length, 0)};

    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    int result = length < 0 ? 0 : check_prefix(socket, &prefix);

    if (result == 0) {
        switch_remove(&shared->l4_switch, binding);
        socket_forget_address(socket);
        switch_readdress(&shared->l4_switch, binding, &prefix.address);
        binding->device = request->device;
        binding->has_prefix = length >= 0;
        binding->prefix_length = prefix.length;
        switch_insert(&shared->l4_switch, binding);
        socks_changed_on_port(shared, RAW_PLACE);
        socket->sock->keeps_address = true;
        if (length < 0 && route_classify(&shared->interfaces, &prefix.address) == DESTINATION_LOCAL)
            socket->sock->sources[socket_family(socket)] = prefix.address;
    }
    engine_unlock(socket->engine);
    return result;
}

int socket_bind(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const struct binding *binding = &socket->sock->binding;
    union socket_address address;
    int result = address_import(&address, given, size);
    struct bind_request request = {endpoint_of(&address), binding->device, binding->v6_only};

    if (result < 0)
        return result;
    /* A raw socket may be bound again until it is connected. */
    if (socket->raw_protocol && (binding->has_prefix || !ip_is_any(&binding->remote.address)))
        return -EINVAL;
    result = socket->is_ipv6 ? check_ipv6(socket, &address, size, &request)
                             : check_ipv4(interfaces, &address, size, &request);
    if (socket->raw_protocol) {
        bool is_prefix = result == -EADDRNOTAVAIL && socket->sock->settings.prefix_length >= 0;

        return result < 0 && !is_prefix ? result : bind_raw(socket, &request);
    }
    if (result < 0) {
        /* Linux binds the socket to an address's scope even if it then refuses the address. */
        socket_set_device(socket, request.device);
        return result;
    }
    return socket_bind_checked(
        socket, &request, route_classify(interfaces, &request.local.address) == DESTINATION_LOCAL);
}
