/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's side of a flow: finding its sender, the proof, and its end. */
#include "lib/peer/memory.h"
#include "lib/peer/state.h"
#include "poller/base/unix_socket.h"

#include <linux/sock_diag.h>
#include <sys/epoll.h>

enum {
    /* A source is tried when it is seen twice in this time: a proof needs sixteen datagrams. */
    SOURCE_GAP_MS = 240,
    SOURCE_PROBES = 4,
    /* Sources that take turns would push each other out, so a live one gives way only so often. */
    EVICTION_ODDS = 8,
    TRY_GAP_MS = 1,
    /* The pause after a try doubles up to these: if no listener was found, and if one was. */
    PAUSE_MAX_MS = 1024,
    PAUSE_AFTER_CLAIM_MAX_MS = 8192,
    EMPTY_SLOTS = 4, /* in a row end the search */
    /* A proof is given up if no mark has come in this time, or this many have come in vain. */
    MARK_GAP_MS = 100,
    UNMARKED_FACTOR = 16,
    MARKS_MAX = 16 * PROOF_MARKS,
    WORTHWHILE_DATAGRAMS = 64,
    DOORBELLS_UNREAD = 32,
};

/* The source's entry, or else the stalest in its reach. */
static struct source *source_of(struct inflows *in, const struct endpoint *endpoint)
{
    uint64_t hash = ip_hash(&endpoint->address, endpoint->port);
    struct source *stalest = &in->sources[hash % SOURCE_SLOTS];

    for (unsigned i = 0; i < SOURCE_PROBES; i++) {
        struct source *source = &in->sources[(hash + i) % SOURCE_SLOTS];

        if (endpoint_equal(&source->endpoint, endpoint))
            return source;
        stalest = source->seen_at < stalest->seen_at ? source : stalest;
    }
    return stalest;
}

/* ---- The end ---- */

/* Those of a ring that is shared since a fork stay for the other processes. */
static void count_unread(struct inflow *flow)
{
    struct shared *shared = load_relaxed(&flow->link.socket)->engine->shared;
    struct peer_record record;
    uint64_t unread = 0;

    for (; !flow->shared_place && peer_ring_peek(&flow->reader, &record);
         peer_ring_consume(&flow->reader, &record))
        unread += !record.is_fence;
    if (unread > 0)
        atomic_fetch_add(&shared->peer_drops.at_close, unread);
}

void inflow_free(struct inflow *flow)
{
    struct inflows *in = inflows_of(load_relaxed(&flow->link.socket));
    struct source *source = source_of(in, &flow->from.source);
    int cancel_state = cancellation_off();

    if (flow->has_entered && flow->received >= WORTHWHILE_DATAGRAMS &&
        endpoint_equal(&source->endpoint, &flow->from.source))
        source->pause_ms = 0;
    if (flow->reader.ring) {
        peer_ring_close(&flow->reader);
        inflow_refresh(flow);
        count_unread(flow);
    }
    peer_memory_release(&flow->reader);
    inflow_make_cold(flow);
    in->first = in->first == flow ? NULL : in->first;
    in->arrival.checked = in->arrival.checked == flow ? NULL : in->arrival.checked;
    LIST_REMOVE(flow, in_socket);
    if (atomic_fetch_sub(&in->count, 1) == 1)
        in->has_arrival = false;
    link_close(&flow->link);
    cancellation_restore(cancel_state);
}

/* It stays, even without a ring, while marked datagrams may be queued. ready.c frees it. */
void inflow_end(struct inflow *flow)
{
    if (flow->link.fd < 0)
        return;

    int cancel_state = cancellation_off();

    if (flow->reader.ring)
        peer_ring_close(&flow->reader);
    link_hang_up(&flow->link);
    cancellation_restore(cancel_state);
    inflow_make_hot(flow);
    if (!peer_ring_is_empty(&flow->reader))
        inflow_announce(flow);
}

void inflows_end(struct socket *socket)
{
    struct inflow *flow;

    LIST_FOREACH (flow, &inflows_of(socket)->flows, in_socket)
        inflow_end(flow);
}

void inflows_discard(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);

    while (!LIST_EMPTY(&in->flows))
        inflow_free(LIST_FIRST(&in->flows));
}

static struct inflow_settings settings_of(const struct sock *sock)
{
    struct inflow_settings settings;

    memset(&settings, 0, sizeof(settings));
    settings.local.address = sock->binding.local.address;
    settings.local.port = sock->binding.local.port;
    settings.remote.address = sock->binding.remote.address;
    settings.remote.port = sock->binding.remote.port;
    settings.device = sock->binding.device;
    settings.limit = load_relaxed(&sock->rx.limit);
    settings.flags = load_relaxed(&sock->flags) & (FLAGS_WITH_TIME | FLAGS_WITH_PKTINFO);
    return settings;
}

/* Nothing would ring a readiness descriptor for a ring that is being polled. */
static bool takes_peers(const struct socket *socket)
{
    return !load_relaxed(&socket->sock->readyfds) && !ksock_is_released(socket) &&
           !socket->raw_protocol;
}

void inflows_follow_sets(struct socket *socket)
{
    if (!takes_peers(socket))
        inflows_end(socket);
}

void inflows_follow(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    struct inflow_settings settings = settings_of(socket->sock);

    if (!takes_peers(socket) ||
        memcmp(&settings, &in->settings, sizeof(settings)) != 0) /* NOLINT(*-comparison, cert-*) */
        inflows_end(socket);
    memcpy(&in->settings, &settings, sizeof(settings));
}

/* The doorbells are read now and then, since each wakes the monitor's set whatever is unread. */
void inflow_serve(struct inflow *flow, uint32_t events)
{
    struct mmsghdr rings[2 * DOORBELLS_UNREAD];

    if (flow->link.fd < 0)
        return;
    if ((events & (EPOLLRDHUP | EPOLLHUP)) && wait_for_fd(flow->link.fd, POLLRDHUP, 0)) {
        inflow_end(flow);
        return;
    }
    if (++flow->doorbells >= DOORBELLS_UNREAD) {
        memset(rings, 0, sizeof(rings));
        syscall(SYS_recvmmsg, flow->link.fd, rings, RTE_DIM(rings), MSG_DONTWAIT, NULL);
        flow->doorbells = 0;
    }
    if (flow->reader.ring) {
        inflow_make_hot(flow);
        inflow_refresh(flow);
        inflow_announce(flow);
    }
}

/* ---- The claim ---- */

static bool policy_admits_arrival(const struct socket *socket, const struct arrival *arrival)
{
    struct endpoint local = {arrival->destination, inflows_of(socket)->settings.local.port};
    struct host_query query = {
        .route = {arrival->source.address, local.address,
                  ip_needs_interface(&arrival->source.address) ? arrival->index : 0},
        local.port,
        arrival->source.port};
    struct kernel_route route;

    if (arrival->is_by_port)
        return !instance_inspects(socket);
    return host_finds_plain_route(&query, !owner_is_gone, &route) &&
           peer_policy_admits(local, arrival->source, &route);
}

static uint32_t drops_of(const struct socket *socket)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};

    KERNEL_CALL(getsockopt, socket->ksock.fd, SOL_SOCKET, SO_MEMINFO, figures,
                &(socklen_t){sizeof(figures)});
    return figures[SK_MEMINFO_DROPS] + (uint32_t)load_relaxed(&socket->sock->rx_dropped);
}

static void begin(struct socket *socket, const struct arrival *arrival,
                  const struct folder_entry *entry, int connection)
{
    struct inflows *in = inflows_of(socket);
    struct peer_message claim = {PEER_VERSION, PEER_CLAIM, .address = arrival->destination,
                                 .port = in->settings.local.port, .ttl = arrival->ttl};
    struct inflow *flow = link_open(WATCH_INFLOW, socket, connection);

    if (!flow)
        return;
    flow->from = *entry;
    flow->is_by_port = arrival->is_by_port;
    flow->checked_at = clock_now();
    flow->socket_drops = drops_of(socket);
    flow->view.nb_segs = 1;
    flow->meta = (struct packet){
        .source = arrival->source.address,
        .destination = arrival->destination,
        .queued = {.source_port = arrival->source.port, .has_pktinfo = true},
        .interface = INTERFACE_OF_PEER,
        .kind = DESTINATION_LOCAL,
        .ttl = arrival->ttl,
    };
    LIST_INSERT_HEAD(&in->flows, flow, in_socket);
    atomic_fetch_add(&in->count, 1);
    unix_send(connection, &claim, sizeof(claim), -1);
}

static bool is_claimable(struct socket *socket, struct arrival *arrival)
{
    arrival_complete(socket, arrival);
    return arrival->ttl > 0 && arrival->ttl <= PLAIN_TTL_MAX &&
           (ip_is_host(&arrival->destination) || ip_is_loopback(&arrival->destination)) &&
           policy_admits_arrival(socket, arrival);
}

/* Makes a claim at each listener of the source. Returns whether it has made any. */
static bool claim(struct socket *socket, struct arrival *arrival)
{
    struct folder_entry entry = {.source = arrival->source};
    bool has_claimed = false;

    for (unsigned empty = 0; entry.slot < FOLDER_SLOTS && empty < EMPTY_SLOTS; entry.slot++) {
        int connection = folder_connect(&entry);

        empty = connection == -ENOENT ? empty + 1 : 0;
        if (connection < 0)
            continue;
        if (!has_claimed && !is_claimable(socket, arrival)) {
            descriptor_close_hidden(&connection);
            break;
        }
        begin(socket, arrival, &entry, connection);
        has_claimed = true;
    }
    return has_claimed;
}

static void end_idle(struct inflows *in, uint64_t now)
{
    struct inflow *flow;

    LIST_FOREACH (flow, &in->flows, in_socket)
        if (!within_ms(now, flow->checked_at, PROOF_TIMEOUT_MS) &&
            peer_ring_is_empty(&flow->reader))
            inflow_end(flow);
}

static void try_source(struct socket *socket, struct arrival *arrival, uint64_t now)
{
    struct inflows *in = inflows_of(socket);
    struct source *source = source_of(in, &arrival->source);
    bool is_steady = within_ms(now, source->seen_at, SOURCE_GAP_MS);

    if (!endpoint_equal(&source->endpoint, &arrival->source)) {
        if (!is_steady || ip_hash(&arrival->source.address, now) % EVICTION_ODDS == 0)
            *source = (struct source){arrival->source, .seen_at = now};
        return;
    }
    source->seen_at = now;
    if (!is_steady || within_ms(now, source->tried_at, source->pause_ms) ||
        within_ms(now, in->tried_at, TRY_GAP_MS) || !takes_peers(socket) || !reader_claim(socket))
        return;
    /* That lock comes first in the order. The source's next datagram tries again. */
    if (pthread_mutex_trylock(&socket->lock) != 0)
        return;
    inflows_follow(socket);
    pthread_mutex_unlock(&socket->lock);
    source->tried_at = in->tried_at = now;
    end_idle(in, now);

    unsigned most = claim(socket, arrival) ? PAUSE_AFTER_CLAIM_MAX_MS : PAUSE_MAX_MS;

    if (source->pause_ms < most)
        source->pause_ms = (uint16_t)RTE_MAX(2U * source->pause_ms, 1U);
}

/* ---- The proof ---- */

static void answer(struct inflow *flow, const struct arrival *arrival, uint64_t secret)
{
    const struct inflow_settings *settings =
        &inflows_of(load_relaxed(&flow->link.socket))->settings;
    struct peer_message message = {PEER_VERSION,
                                   PEER_ANSWER,
                                   arrival->tos,
                                   (settings->flags & FLAGS_WITH_TIME) != 0,
                                   RTE_MIN(settings->limit, (uint32_t)PEER_LIMIT_MAX),
                                   .secret = secret,
                                   .hops = flow->hops};
    int memory = peer_memory_create(&flow->reader, message.limit);

    flow->view.hash.usr = (uint32_t)arrival->index;
    flow->checked_at = clock_now();
    if (memory >= 0)
        peer_ring_arm(&flow->reader);
    if (memory < 0 || unix_send(flow->link.fd, &message, sizeof(message), memory) < 0)
        inflow_end(flow);
    close_fd(&memory);
}

/* Unless the socket has overflowed, something may drop marked datagrams, and each try loses one. */
static void give_up_unmarked(struct inflow *flow)
{
    const struct socket *socket = load_relaxed(&flow->link.socket);
    struct source *source = source_of(inflows_of(socket), &flow->from.source);

    if (flow->marks == 0 && flow->socket_drops == drops_of(socket) &&
        endpoint_equal(&source->endpoint, &flow->from.source))
        source->pause_ms = (uint16_t)RTE_MIN(
            UNMARKED_FACTOR * RTE_MAX((unsigned)source->pause_ms, 2U), (unsigned)UINT16_MAX);
    inflow_end(flow);
}

static void go_on_proving(struct inflow *flow, const struct arrival *arrival, uint64_t now)
{
    uint64_t secret;
    bool is_new =
        arrival->ttl > PLAIN_TTL_MAX && arrival->ttl != flow->window.marks[PROOF_MARKS - 1];
    int hops = proof_observe(&flow->window, arrival->ttl, flow->from.inode, &secret);

    if (is_new && flow->marks++ == 0)
        unix_send(flow->link.fd, &(struct peer_message){PEER_VERSION, .type = PEER_SEEN},
                  sizeof(struct peer_message), -1);
    flow->checked_at = is_new ? now : flow->checked_at;
    if (hops >= 0) {
        flow->hops = (uint8_t)hops;
        answer(flow, arrival, secret);
    } else if (flow->marks > MARKS_MAX) {
        inflow_end(flow);
    } else if (!within_ms(now, flow->checked_at, MARK_GAP_MS)) {
        give_up_unmarked(flow);
    }
}

static bool is_of(const struct inflow *flow, struct socket *socket, struct arrival *arrival)
{
    if (arrival->source.port ==
        0) /* it may be of any flow, and only those that have ended matter */
        return flow->link.fd < 0;
    if (!endpoint_equal(&flow->from.source, &arrival->source))
        return false;
    arrival_complete(socket, arrival);
    return arrival->ttl == 0 || ip_equal(&flow->meta.destination, &arrival->destination);
}

struct inflow *inflows_observe(struct socket *socket, struct arrival *arrival, uint64_t now)
{
    struct inflows *in = inflows_of(socket);
    int cancel_state = cancellation_off();
    struct inflow *proved = NULL;
    bool is_known = false;

    for (struct inflow *flow = LIST_FIRST(&in->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, in_socket);
        if (!is_of(flow, socket, arrival))
            continue;
        if (flow->reader.ring)
            inflow_refresh(flow);
        if (flow->link.fd < 0 && peer_ring_is_empty(&flow->reader) &&
            (arrival->ttl <= PLAIN_TTL_MAX || flow->has_entered)) {
            inflow_free(flow);
            continue;
        }
        is_known = true;
        if (!flow->has_entered && arrival->ttl > PLAIN_TTL_MAX && arrival->ttl < MARK_FIRST_CHECK)
            arrival->true_ttl = flow->meta.ttl;
        if (flow->reader.ring)
            proved = flow;
        else if (flow->link.fd >= 0)
            go_on_proving(flow, arrival, now);
    }
    /* Its rivals are at the listeners of other networks' sockets, or of impostors. */
    for (struct inflow *flow = LIST_FIRST(&in->flows), *next; proved && flow; flow = next) {
        next = LIST_NEXT(flow, in_socket);
        if (!flow->reader.ring && is_of(flow, socket, arrival))
            inflow_free(flow);
    }
    if (!is_known && arrival->source.port != 0)
        try_source(socket, arrival, now);
    cancellation_restore(cancel_state);
    return proved;
}
