/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/peer/peers.h"

#include "lib/peer/state.h"

#include <udpdk/udpdk.h>

unsigned long udpdk_peer_datagrams(void)
{
    return peer_datagrams;
}

static void with_inflows(struct socket *socket, void (*change)(struct socket *socket))
{
    struct inflows *in = inflows_of(socket);

    biased_lock(&in->lock);
    if (load_relaxed(&in->count) > 0)
        change(socket);
    biased_unlock(&in->lock);
}

static void end_inflows(struct socket *socket)
{
    with_inflows(socket, inflows_end);
}

static void end_outflows(struct socket *socket)
{
    biased_lock(&outflows_of(socket)->lock);
    outflows_end(socket);
    biased_unlock(&outflows_of(socket)->lock);
}

/* An event may be of a link that has gone, so it is only a hint to look. */
static void serve(enum watch_kind kind, unsigned index, uint32_t events)
{
    struct peer_link *link = link_at(kind, index);
    struct socket *socket = atomic_load(&link->socket);

    if (!socket)
        return;

    struct biased_lock *lock =
        kind == WATCH_INFLOW ? &inflows_of(socket)->lock : &outflows_of(socket)->lock;

    biased_lock(lock);
    if (atomic_load(&link->socket) == socket) {
        if (kind == WATCH_INFLOW)
            inflow_serve(container_of(link, struct inflow, link), events);
        else if (kind == WATCH_OUTFLOW)
            outflow_serve(container_of(link, struct outflow, link));
        else
            listener_accept(container_of(link, struct listener, link));
    }
    biased_unlock(lock);
}

static void take_event(uint32_t tag, uint32_t events)
{
    enum watch_kind kind = tag >> 16;
    int cancel_state = cancellation_off();

    if (kind < LINK_KINDS) {
        serve(kind, tag & UINT16_MAX, events);
    } else if (kind == WATCH_TIMER) {
        fences_expire();
    } else if (peer_policy_read_news(kind)) {
        struct shared *shared = calls_instance(); /* NULL while udpdk stops */

        if (shared)
            path_outdate(&shared->paths);
        links_visit(WATCH_OUTFLOW, end_outflows);
        links_visit(WATCH_INFLOW, end_inflows);
    }
    cancellation_restore(cancel_state);
}

static void open_socket(struct socket *socket)
{
    (void)socket;
    peer_policy_prepare();
}

static _Thread_local const struct socket *newcomer;

static void yield_to_newcomer(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);

    biased_lock(&in->lock);
    if (socket != newcomer && in->settings.local.port == newcomer->sock->binding.local.port)
        inflows_end(socket);
    biased_unlock(&in->lock);
}

/* A socket that has bound or connected may take flows from the others on its port. */
static void follow(struct socket *socket, bool has_new_address)
{
    with_inflows(socket, inflows_follow);
    if (!has_new_address)
        return;
    newcomer = socket;
    links_visit(WATCH_INFLOW, yield_to_newcomer);
}

static void follow_sets(struct socket *socket)
{
    with_inflows(socket, inflows_follow_sets);
}

static void follow_all(void)
{
    links_visit(WATCH_INFLOW, follow_sets);
}

static void leave_folder(struct socket *socket)
{
    struct outflows *out = outflows_of(socket);

    biased_lock(&out->lock);
    outflows_end(socket);
    listeners_close(socket);
    biased_unlock(&out->lock);
}

static void close_socket(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);

    leave_folder(socket);
    biased_lock(&in->lock);
    inflows_discard(socket);
    if (load_relaxed(&in->sample_at))
        memset(in->sources, 0, sizeof(in->sources));
    store_relaxed(&in->sample_at, 0);
    store_relaxed(&in->reader, NULL);
    in->has_arrival = false;
    biased_unlock(&in->lock);
}

static bool release_socket(struct socket *socket)
{
    leave_folder(socket);
    end_inflows(socket);
    return !inflows_are_readable(socket);
}

static const struct peer_ops ops = {
    .route = outflows_route,
    .send = outflows_send,
    .marked = outflows_marked,
    .wants_arrivals = inflows_want_arrivals,
    .receive = inflows_receive,
    .next_length = inflows_next_length,
    .is_readable = inflows_are_readable,
    .charge = inflows_charge,
    .arm = inflows_arm,
    .poll_sets = inflows_poll_sets,
    .open = open_socket,
    .follow = follow,
    .follow_sets = follow_sets,
    .follow_all = follow_all,
    .release = release_socket,
    .close = close_socket,
};

static int start_watching(void)
{
    return ksock_monitor_serve_peers(take_event) ?: fences_start() ?: peer_policy_start();
}

int peers_check(const char *folder, struct problem *problem)
{
    return folder[0] ? folder_open(folder, false, problem) : 0;
}

int peers_start(const char *folder, struct problem *problem)
{
    int result = folder_open(folder, true, problem);

    if (result < 0)
        return result;
    result = links_start() ?: readers_start() ?: start_watching();
    if (result < 0)
        return PROBLEM(problem, -result, "same_host", "cannot serve peers (%s)", strerror(-result));
    atomic_store(&the_peer_ops, &ops);
    return 0;
}

void peers_stop(void)
{
    atomic_store(&the_peer_ops, NULL);
    peer_policy_stop();
    fences_stop();
    readers_stop();
    folder_close();
}

/* The child must inherit no connection. A flow is proved again by the process that goes on. */
void peers_before_fork(void)
{
    for (struct socket *socket = NULL; peer_ops() && (socket = socket_next(socket)) != NULL;) {
        leave_folder(socket);
        biased_lock(&inflows_of(socket)->lock);
        inflows_end(socket);
        readers_before_fork(socket);
        biased_unlock(&inflows_of(socket)->lock);
    }
}

int peers_after_fork_in_child(void)
{
    if (!peer_ops())
        return 0;
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;) {
        memset(&inflows_of(socket)->lock, 0, sizeof(struct biased_lock));
        memset(&outflows_of(socket)->lock, 0, sizeof(struct biased_lock));
    }
    readers_after_fork_in_child();
    peer_policy_stop();
    fences_stop();
    return start_watching();
}

/* Other threads may still be in calls, so only the names go. */
static __attribute__((destructor)) void at_exit(void)
{
    if (peer_ops())
        listeners_remove_names();
}
