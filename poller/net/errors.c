/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/errors.h"

#include "poller/net/output.h"
#include "poller/net/vxlan_input.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"
#include "poller/shm/shared_queue.h"

#include <poll.h>

static bool asks_for_errors(const struct sock *sock, enum ip_family family)
{
    return sock_has(sock, family == FAMILY_IPV4 ? FLAG_IP_RECVERR : FLAG_IPV6_RECVERR);
}

/* NULL, and counted, if the socket has no room. */
static struct rte_mbuf *new_entry(struct engine *engine, const struct sock *sock,
                                  const struct extended_error *extended)
{
    struct rte_mempool *pool = engine->shared->pool;
    uint64_t held = sock->errors.count;

    if (queue_current_charge(&sock->rx) + held * QUEUE_BUFFER_CHARGE >=
        load_relaxed(&sock->rx.limit)) {
        drop(&engine->drops, DROP_SOCKET_FULL, NULL);
        return NULL;
    }

    struct rte_mbuf *entry =
        pool_allows(pool_spare(pool), held, POOL_FLOOR_BACKLOG) ? packet_alloc(pool) : NULL;

    if (entry)
        memcpy(rte_pktmbuf_append(entry, sizeof(*extended)), extended, sizeof(*extended));
    else
        drop(&engine->drops, DROP_SOCKET_SHARE, NULL);
    return entry;
}

/* Either of `entry` and `number` may be missing. */
static void raise_error(struct engine *engine, struct sock *sock, struct rte_mbuf *entry,
                        int number)
{
    notify_before(engine, sock, POLLERR);
    if (entry) {
        packet_of(entry)->queued =
            (struct queued){.arrived_ns = sock_stamp(sock), .has_pktinfo = true};
        packet_list_insert(&sock->errors, sock->errors.tail, entry);
        store_relaxed(&sock->error_count, sock->errors.count);
    }
    if (number)
        atomic_store(&sock->error, number);
    notify_after(engine, sock, POLLERR);
    engine->wake_bits |= sock->rx.wake_bit | sock->tx.wake_bit;
}

/* Whether the socket still wants to hear of it. */
static bool follow_mtu(struct engine *engine, const struct sock *sock,
                       const struct ip_address *destination, struct icmp_error *error)
{
    enum ip_family family = ip_family_of(destination);
    int mode = sock->settings.of[family].mtu_discovery;
    bool ignores_paths = mode == IP_PMTUDISC_INTERFACE || mode == IP_PMTUDISC_OMIT;

    path_lower_mtu(&engine->shared->paths, destination, error->info, engine->now);
    error->is_hard = mode != IP_PMTUDISC_DONT;
    return family == FAMILY_IPV4 ? error->is_hard : !ignores_paths;
}

int errors_report(struct engine *engine, struct rte_mbuf *message, const struct icmp_error *error,
                  const struct icmp_quote *quote)
{
    const struct packet *packet = packet_of(message);
    struct flow flow = {&quote->from.address, &quote->to.address, quote->from.port, quote->to.port,
                        engine->shared->interfaces.entries[packet->interface].index};
    struct binding *binding = switch_lookup(&engine->shared->l4_switch, &flow);
    struct extended_error extended = {.error = *error, .to = quote->to};

    if (vxlan_take_error(engine, error, quote) == 0)
        return 0;
    if (!binding || binding->is_tunnel)
        return -ENOENT;

    struct sock *sock = container_of(binding, struct sock, binding);
    enum ip_family family = ip_family_of(&quote->to.address);

    if (error->is_about_mtu && !follow_mtu(engine, sock, &quote->to.address, &extended.error))
        return 0;
    if (binding->has_ksock && interface_kernel_receives(&engine->shared->interfaces, packet))
        return 0;
    if (asks_for_errors(sock, family)) {
        struct rte_mbuf *entry = new_entry(engine, sock, &extended);

        if (entry) {
            uint16_t length =
                (uint16_t)RTE_MIN(message->pkt_len, (uint32_t)rte_pktmbuf_tailroom(entry));

            packet_read(message, rte_pktmbuf_append(entry, length), length);
            *packet_of(entry) = *packet;
        }
        raise_error(engine, sock, entry, error->number);
    } else if (extended.error.is_hard && !ip_is_any(&binding->remote.address)) {
        raise_error(engine, sock, NULL, error->number);
    }
    return 0;
}

void errors_report_unreachable(struct engine *engine, struct rte_mbuf *payload,
                               const struct icmp_quote *quote, enum icmp_unreachable what)
{
    enum { INTERNETWORK_CONTROL = 0xc0, TOS_BITS = 0x1e };
    enum ip_family family = ip_family_of(&quote->to.address);
    struct icmp_header header = icmp_unreachable(family, what);
    struct packet *packet = packet_of(payload);
    struct icmp_error error;
    int owner = interface_by_address(&engine->shared->interfaces, &quote->from.address);

    *packet = (struct packet){
        .source = what == UNREACHABLE_PORT ? quote->to.address : quote->from.address,
        .destination = quote->from.address,
        .interface = owner >= 0 && family == FAMILY_IPV6 ? (uint8_t)owner : INTERFACE_LOOPBACK,
        .kind = DESTINATION_LOCAL,
        .ttl = DEFAULT_TTL,
        .tos = family == FAMILY_IPV4 ? INTERNETWORK_CONTROL | (packet->tos & TOS_BITS) : 0,
    };
    packet_truncate(payload, (uint32_t)(icmp_max_quote(family) - ip_header_size(family) -
                                        sizeof(struct udp_header)));
    icmp_read_error(family, &header, &error);
    errors_report(engine, payload, &error, quote);
}

void errors_report_too_long(struct engine *engine, struct sock *sock, const struct endpoint *to,
                            unsigned mtu)
{
    struct extended_error extended = {{.number = EMSGSIZE, .info = mtu}, *to, true};
    struct rte_mbuf *entry = asks_for_errors(sock, ip_family_of(&to->address))
                                 ? new_entry(engine, sock, &extended)
                                 : NULL;

    if (entry) {
        *packet_of(entry) = (struct packet){.interface = INTERFACE_LOOPBACK};
        raise_error(engine, sock, entry, 0);
    }
}

static int icmp_error_in(const struct rte_mbuf *entry)
{
    const struct extended_error *extended =
        entry ? rte_pktmbuf_mtod(entry, struct extended_error *) : NULL;

    return extended && !extended->is_local ? extended->error.number : 0;
}

struct rte_mbuf *errors_take(struct engine *engine, struct sock *sock)
{
    struct rte_mbuf *entry = packet_list_pop(&sock->errors);
    int next = icmp_error_in(sock->errors.head);

    store_relaxed(&sock->error_count, sock->errors.count);
    if (entry)
        packet_set_holder(entry, this_holder);
    if (icmp_error_in(entry) && !next)
        atomic_store(&sock->error, 0);
    if (sock->errors.head)
        raise_error(engine, sock, NULL, next);
    return entry;
}

void errors_purge(struct engine *engine, struct sock *sock)
{
    packet_list_drop(&sock->errors, &engine->drops, DROP_SOCKET_CLOSED);
    store_relaxed(&sock->error_count, 0);
}
