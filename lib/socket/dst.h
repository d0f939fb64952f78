/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Cached routes. A dst is all that follows from a socket's options, a send's address and its
 * control messages. Each thread has a cache of its own, so a hit takes no lock.
 */
#pragma once

#include "lib/socket/socket.h"
#include "poller/engine/datapath.h"

enum {
    DST_CACHE_SIZE = 128,
    DST_MAX_CONTROL = 128, /* a send with more control data is routed afresh */
};

enum dst_target {
    DST_PORT,
    DST_PORT_AND_LOCAL, /* broadcast, and multicast that loops back */
    DST_LOCAL,          /* this instance's sockets */
    DST_KERNEL,         /* the kernel socket; only the key is set */
    DST_NOWHERE,        /* multicast with no hops and no loop */
    DST_CORK,           /* these two are never cached */
    DST_ERROR,
};

struct dst {
    /* The key. A `socket_version` of zero matches nothing. */
    uint64_t socket_version;
    uint64_t expires_at;
    uint32_t paths_version;
    socklen_t address_size; /* zero: to the connected peer */
    union socket_address address;
    uint32_t control_size;

    uint32_t plain_limit; /* a shorter payload passes all checks, and only goes to a port */
    uint32_t frame_limit; /* a shorter payload is one frame from the template */
    uint16_t headroom;    /* that a zero-copy buffer needs */
    bool is_paced;        /* see pacing.h */
    struct header_template template;

    enum dst_target target;
    int error;
    struct packet meta;
    struct udp_header ports;
    uint16_t segment_size;
    uint16_t header_size; /* link, IP and UDP, without a tunnel's */
    uint32_t mtu;
    uint32_t max_payload;
    uint32_t offload_limit; /* the device sums a shorter payload */
    bool is_shut;
    bool kernel_route;      /* the kernel socket takes whatever udpdk cannot send on it */
    struct peer_route peer; /* if it has a flow, the target is only that flow's usual path */
    char control[DST_MAX_CONTROL];
    char control_mask[DST_MAX_CONTROL]; /* leaves out the padding, which few programs set */
};

struct dst_cache {
    struct dst *slots[DST_CACHE_SIZE]; /* by hash */
    struct dst entries[DST_CACHE_SIZE];
    struct dst uncached;
    struct dst forwarding; /* for the last next hop of dst_forward() */
    int forwarding_device;
};

void dst_cache_init(struct dst_cache *cache);

/* Makes a dst afresh, without a template. With the socket's lock held. */
int dst_resolve(const struct socket *socket, const struct tx_message *message, struct dst *dst);

/* The rest of dst_lookup(). */
struct dst *dst_miss(struct dst_cache *cache, struct socket *socket, struct tx_message message,
                     uint64_t now);

/*
 * For a zero-copy IP_HDRINCL packet. A gateway's destinations are too many to cache, so each is
 * routed, and only the next hop's template is kept. Its `plain_limit` is zero unless it can be sent
 * in place.
 */
struct dst *dst_forward(struct dst_cache *cache, struct socket *socket, struct tx_message message,
                        uint64_t now);

/* For control data of the dst's own size, which is at least a header's. */
static inline bool dst_has_control(const struct dst *dst, const char *control)
{
    typedef uint64_t block
        __attribute__((vector_size(sizeof(struct cmsghdr)), aligned(1), may_alias));
    size_t last = dst->control_size - sizeof(block);
    block differs = (*(const block *)(control + last) ^ *(const block *)(dst->control + last)) &
                    *(const block *)(dst->control_mask + last);

    for (size_t at = 0; at < last; at += sizeof(block))
        differs |= (*(const block *)(control + at) ^ *(const block *)(dst->control + at)) &
                   *(const block *)(dst->control_mask + at);
    return (differs[0] | differs[1]) == 0;
}

/* Whether the message has the dst's address and control messages. */
static inline bool dst_matches(const struct dst *dst, const struct tx_message *message)
{
    enum { COMMON = offsetof(struct sockaddr_in6, sin6_addr) };
    const char *address = message->address;

    if (message->control_size != dst->control_size ||
        (message->control_size > 0 && !dst_has_control(dst, message->control)))
        return false;
    if (!address)
        return dst->address_size == 0;
    if (message->address_size != dst->address_size || dst->address_size == 0 ||
        memcmp(address, &dst->address, COMMON) != 0)
        return false;
    return dst->address.family != AF_INET6 || memcmp(address + COMMON, &dst->address.v6.sin6_addr,
                                                     sizeof(dst->address.v6) - COMMON) == 0;
}

/* Whether its route still holds for the socket. */
static inline bool dst_is_current(const struct dst *dst, const struct socket *socket, uint64_t now)
{
    return dst->socket_version == load_acquire(&socket->sock->version) &&
           dst->paths_version == load_relaxed(&socket->engine->shared->paths.version) &&
           now < dst->expires_at;
}

static inline bool dst_has_current_template(const struct dst *dst, const struct socket *socket)
{
    return dst->template.generation == load_relaxed(&socket->engine->template_generation);
}

/* By the last bytes of the port and the address, so that a server keeps the routes to many peers.
 */
static inline unsigned dst_hash(const struct socket *socket, const struct tx_message *message)
{
    const uint8_t *address = message->address;
    unsigned sum = (unsigned)(load_relaxed(&socket->sock->version) * 13 + message->control_size);

    if (address && message->address_size >= sizeof(struct sockaddr_in))
        sum += address[offsetof(struct sockaddr_in, sin_addr) - 1] +
               address[offsetof(struct sockaddr_in, sin_zero) - 1] * 7U;
    if (address && message->address_size == sizeof(struct sockaddr_in6))
        sum += address[offsetof(struct sockaddr_in6, sin6_scope_id) - 1] * 7U;
    return sum % DST_CACHE_SIZE;
}

static inline bool dst_flags_allow_caching(int flags)
{
    return !(flags & (MSG_MORE | MSG_OOB | MSG_DONTROUTE));
}

/* Never NULL: a failure has the target DST_ERROR. The next lookup may reuse the entry. */
static inline struct dst *dst_lookup(struct dst_cache *cache, struct socket *socket,
                                     const struct tx_message *message, uint64_t now)
{
    struct dst *dst = cache->slots[dst_hash(socket, message)];

    if (likely(dst_flags_allow_caching(message->flags) && dst_is_current(dst, socket, now) &&
               dst_matches(dst, message) && dst_has_current_template(dst, socket)))
        return dst;
    return dst_miss(cache, socket, *message, now);
}
