/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's side of a flow, from a claim to its end, and which sends belong to it. */
#include "lib/peer/memory.h"
#include "lib/peer/state.h"
#include "lib/socket/cork.h"
#include "lib/socket/dst.h"
#include "poller/base/random.h"
#include "poller/base/unix_socket.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    /* A socket that sends no more than this never gets a listener. */
    FIRST_SENDS = 3,
    /* Between a socket's route queries for destinations that have made no claim. */
    ADVERTISE_GAP_MS = 10,
};

void outflow_end(struct outflow *flow)
{
    if (flow->writer.ring)
        atomic_fetch_or(&flow->writer.ring->head, PEER_RING_CLOSED);
    peer_memory_release(&flow->writer);
    if (flow->version)
        socket_invalidate_dsts(load_relaxed(&flow->link.socket));
    LIST_REMOVE(flow, in_socket);
    link_close(&flow->link);
}

void outflows_end(struct socket *socket)
{
    struct outflows *out = outflows_of(socket);

    while (!LIST_EMPTY(&out->flows))
        outflow_end(LIST_FIRST(&out->flows));
}

void outflows_expire(struct socket *socket, uint64_t now)
{
    for (struct outflow *flow = LIST_FIRST(&outflows_of(socket)->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, in_socket);
        if (!within_ms(now, RTE_MAX(flow->began_at, flow->checked_at), PROOF_TIMEOUT_MS))
            outflow_end(flow);
    }
}

/* ---- The connection ---- */

/* Another claim for the same addresses and ports. */
static struct outflow *find_rival(const struct outflow *flow)
{
    struct outflow *other;

    LIST_FOREACH (other, &outflows_of(load_relaxed(&flow->link.socket))->flows, in_socket)
        if (other != flow && endpoint_equal(&other->to, &flow->to) &&
            endpoint_equal(&other->from.source, &flow->from.source))
            break;
    return other;
}

/* Rivals share the marks, and so a secret. It must not outlive the first of them. */
static bool take_claim(struct outflow *flow, const struct peer_message *claim)
{
    flow->to = (struct endpoint){claim->address, claim->port};

    const struct outflow *rival = find_rival(flow);

    if (rival && (rival->state == OUTFLOW_OPEN || rival->from.inode != flow->from.inode))
        return false;
    flow->secret = rival ? rival->secret : random_u64() & PROOF_WORD_MASK;
    flow->began_at = rival ? rival->began_at : flow->began_at;
    flow->marks_pass = rival && rival->marks_pass;
    flow->claimed_ttl = claim->ttl;
    flow->state = OUTFLOW_PROVING;
    socket_invalidate_dsts(load_relaxed(&flow->link.socket));
    return true;
}

static bool take_seen(struct outflow *flow)
{
    struct outflow *each;

    LIST_FOREACH (each, &outflows_of(load_relaxed(&flow->link.socket))->flows, in_socket)
        each->marks_pass |= endpoint_equal(&each->to, &flow->to);
    return flow->has_told = true;
}

/* The TOS and the hops tell whether the ring would deliver what the network does. */
static bool take_answer(struct outflow *flow, const struct peer_message *answer, int memory)
{
    uint64_t toses = flow->toses[answer->tos / 64];
    int ttl = flow->true_ttl;

    if (answer->secret != flow->secret)
        return false;
    for (struct outflow *rival; (rival = find_rival(flow)) != NULL; outflow_end(rival)) {
        toses |= rival->toses[answer->tos / 64];
        ttl = ttl ? ttl : rival->true_ttl;
    }
    if (!(toses >> answer->tos % 64 & 1) || ttl - answer->hops != flow->claimed_ttl ||
        peer_memory_attach(&flow->writer, memory, answer->limit) < 0)
        return false;
    flow->true_ttl = (uint8_t)ttl;
    memset(flow->toses, 0, sizeof(flow->toses)); /* from here on, those of checks */
    flow->wants_time = answer->wants_time;
    flow->state = OUTFLOW_OPEN;
    return true;
}

/* For `udpdk-ctl peers`: a message for each flow of the listener that it has connected to. */
static void describe_flows(const struct outflow *asker)
{
    const struct outflow *flow;

    LIST_FOREACH (flow, &outflows_of(load_relaxed(&asker->link.socket))->flows, in_socket) {
        const struct ip_address *ip = &flow->to.address;
        char address[INET6_ADDRSTRLEN];
        char text[2 * INET6_ADDRSTRLEN + 32];
        uint32_t v4 = ip_to_v4(ip);

        if (flow->state != OUTFLOW_OPEN || flow->from.inode != asker->from.inode)
            continue;
        inet_ntop(ip_is_v4(ip) ? AF_INET : AF_INET6, ip_is_v4(ip) ? (const void *)&v4 : ip, address,
                  sizeof(address));
        unix_send(asker->link.fd, text,
                  (size_t)snprintf(text, sizeof(text), "%s %u %" PRIu64 " %" PRIu32, address,
                                   ntohs(flow->to.port), flow->sent, flow->writer.dropped),
                  -1);
    }
}

static bool take_message(struct outflow *flow, const char *bytes, size_t size, int memory)
{
    struct peer_message message;

    if (flow->state == OUTFLOW_PROVING && !flow->has_told &&
        peer_message_read(&message, bytes, size, PEER_SEEN))
        return take_seen(flow);
    if (flow->state == OUTFLOW_PROVING)
        return peer_message_read(&message, bytes, size, PEER_ANSWER) &&
               take_answer(flow, &message, memory);
    if (flow->state == OUTFLOW_ACCEPTED && size == 1 && bytes[0] == '?')
        describe_flows(flow);
    return flow->state == OUTFLOW_ACCEPTED &&
           peer_message_read(&message, bytes, size, PEER_CLAIM) && take_claim(flow, &message);
}

/* A connection has three messages at most, so this ends. */
void outflow_serve(struct outflow *flow)
{
    for (bool is_sound = true; is_sound;) {
        char bytes[sizeof(struct peer_message) + 1];
        int memory;
        ssize_t size = unix_receive(flow->link.fd, bytes, sizeof(bytes), &memory);

        if (size == -EAGAIN)
            return;
        is_sound = size > 0 && take_message(flow, bytes, (size_t)size, memory);
        close_fd(&memory);
    }
    outflow_end(flow);
}

/* ---- Routing ---- */

/* `source` may be NULL for any. */
static struct outflow *find_flow(const struct outflows *out, const struct endpoint *to,
                                 const struct ip_address *source)
{
    struct outflow *flow;

    LIST_FOREACH (flow, &out->flows, in_socket)
        if (endpoint_equal(&flow->to, to) &&
            (!source || ip_equal(&flow->from.source.address, source)))
            break;
    return flow;
}

/* Whether a ring could carry it, and a mark be put on it. */
static bool may_take_ring(const struct socket *socket, const struct tx_message *message,
                          const struct dst *dst)
{
    return message && dst_flags_allow_caching(message->flags) &&
           !cork_applies(socket, message->flags) && message->control_size <= DST_MAX_CONTROL &&
           dst->peer.ttl >= PLAIN_TTL_MIN && dst->peer.ttl <= PLAIN_TTL_MAX &&
           !sock_has(socket->sock, FLAG_SHUT_WRITE) && !ksock_is_released(socket) &&
           (dst->target == DST_KERNEL ||
            ((dst->target == DST_PORT || (dst->target == DST_LOCAL && dst->kernel_route)) &&
             !instance_inspects(socket)));
}

/* Sets the source. For a port, the instance has applied the host's policy already. */
static bool find_path(const struct socket *socket, const struct dst_request *request,
                      const struct dst *dst, struct kernel_route *route)
{
    struct host_query query = {.route = {request->to.address, request->source, request->index},
                               socket->sock->binding.local.port,
                               request->to.port,
                               (uint8_t)request->tos};

    if (dst->target == DST_KERNEL)
        return host_finds_plain_route(&query, !owner_is_gone, route);
    *route = (struct kernel_route){.source = dst->meta.source};
    return true;
}

/* Only the kernel socket knows the system's default. */
static uint8_t true_ttl(const struct socket *socket, const struct dst_request *request,
                        const struct dst *dst)
{
    if (dst->target != DST_KERNEL || request->ttl >= 0)
        return dst->peer.ttl;
    return (uint8_t)(dst->peer.is_ipv4
                         ? kernel_option(socket->ksock.fd, SOL_IP, IP_TTL)
                         : kernel_option(socket->ksock.fd, SOL_IPV6, IPV6_UNICAST_HOPS));
}

/* For a flow's first send. Its claim may be of a datagram that had another TTL. */
static bool admit(struct socket *socket, struct outflow *flow, const struct dst_request *request,
                  const struct kernel_route *path, const struct dst *dst)
{
    uint8_t ttl = true_ttl(socket, request, dst);

    if (flow->true_ttl ? flow->true_ttl != ttl
                       : (unsigned)(ttl - flow->claimed_ttl) > PROOF_MAX_HOPS)
        return false;
    flow->true_ttl = ttl;
    return !path->index || peer_policy_admits(flow->from.source, flow->to, path);
}

static bool join(struct socket *socket, struct outflow *flow, const struct dst_request *request,
                 const struct kernel_route *path, struct dst *dst)
{
    uint64_t version = load_relaxed(&socket->sock->version);

    if (flow->version ? flow->ttl != dst->peer.ttl || flow->index != dst->peer.index
                      : !admit(socket, flow, request, path, dst))
        return false;
    if (flow->version != version) /* an option may now refuse what has passed */
        memset(flow->longest, 0, sizeof(flow->longest));
    flow->version = version;
    flow->ttl = dst->peer.ttl;
    flow->index = dst->peer.index;
    flow->is_by_port = dst->target != DST_KERNEL;
    dst->peer.flow = flow;
    dst->peer.serial = flow->serial;
    return true;
}

/* A datagram that takes the usual path ends its flow, or later ones would overtake it. */
static enum peer_verdict route(struct socket *socket, const struct dst_request *request,
                               const struct tx_message *message, struct dst *dst)
{
    struct outflows *out = outflows_of(socket);
    struct outflow *flow = find_flow(out, &request->to, NULL);
    struct kernel_route path;
    uint64_t now = clock_now();

    if (!flow &&
        (out->first_sends < FIRST_SENDS || within_ms(now, out->advertised_at, ADVERTISE_GAP_MS))) {
        out->first_sends += out->first_sends < FIRST_SENDS;
        return out->advertised_at ? PEER_NONE : PEER_NOT_YET;
    }
    out->advertised_at = now;
    if (may_take_ring(socket, message, dst) && find_path(socket, request, dst, &path)) {
        listener_advertise(socket, (struct endpoint){path.source, socket->sock->binding.local.port},
                           now);
        flow = find_flow(out, &request->to, &path.source);
        if (flow && join(socket, flow, request, &path, dst))
            return PEER_ROUTED;
    }
    if (flow)
        outflow_end(flow);
    return PEER_NONE;
}

enum peer_verdict outflows_route(struct socket *socket, const struct dst_request *request,
                                 const struct tx_message *message, struct dst *dst)
{
    const struct family_settings *settings =
        &socket->sock->settings.of[ip_family_of(&request->to.address)];
    struct outflows *out = outflows_of(socket);
    int cancel_state = cancellation_off();

    dst->peer = (struct peer_route){
        .index = request->index,
        .segment_size = (uint16_t)request->segment_size,
        .ttl = (uint8_t)(request->ttl >= 0 ? request->ttl : settings->ttl),
        .tos = (uint8_t)request->tos,
        .is_ipv4 = ip_is_v4(&request->to.address),
    };
    biased_lock(&out->lock);

    enum peer_verdict verdict = route(socket, request, message, dst);

    biased_unlock(&out->lock);
    cancellation_restore(cancel_state);
    return verdict;
}
