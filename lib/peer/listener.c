/* SPDX-License-Identifier: BSD-3-Clause */
/* A sending socket's names in the folder, one for each of its source addresses. */
#include "lib/peer/state.h"
#include "poller/base/unix_socket.h"

enum { VERIFY_GAP_MS = 1000, ACCEPTS_AT_ONCE = 64 };

static void close_listener(struct listener *listener)
{
    folder_remove(&listener->entry);
    LIST_REMOVE(listener, in_socket);
    link_close(&listener->link);
}

void listener_advertise(struct socket *socket, struct endpoint source, uint64_t now)
{
    struct outflows *out = outflows_of(socket);
    struct folder_entry entry = {.source = source};
    struct listener *listener;

    LIST_FOREACH (listener, &out->listeners, in_socket)
        if (endpoint_equal(&listener->entry.source, &source))
            break;
    if (listener && within_ms(now, listener->verified_at, VERIFY_GAP_MS))
        return;
    if (listener && folder_has(&listener->entry)) {
        listener->verified_at = now;
        return;
    }
    if (listener)
        close_listener(listener);

    int fd = folder_listen(&entry);

    if (fd < 0) {
        static atomic_flag has_told = ATOMIC_FLAG_INIT;

        if (!atomic_flag_test_and_set(&has_told))
            log_warning("UDP port %u sends to no peer: it cannot listen in their folder (%s)",
                        ntohs(source.port), strerror(-fd));
    } else if ((listener = link_open(WATCH_LISTENER, socket, fd)) != NULL) {
        listener->entry = entry;
        listener->verified_at = now;
        LIST_INSERT_HEAD(&out->listeners, listener, in_socket);
    } else {
        folder_remove(&entry);
    }
}

void listener_accept(struct listener *listener)
{
    static _Atomic uint64_t serials;
    struct socket *socket = load_relaxed(&listener->link.socket);

    outflows_expire(socket, clock_now());
    for (unsigned i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = unix_accept(listener->link.fd);

        if (fd < 0 || (fd = descriptor_move_to_hiding(fd)) < 0)
            return;

        struct outflow *flow = link_open(WATCH_OUTFLOW, socket, fd);

        if (!flow)
            continue;
        flow->serial = atomic_fetch_add(&serials, 1);
        flow->from = listener->entry;
        flow->began_at = clock_now();
        LIST_INSERT_HEAD(&outflows_of(socket)->flows, flow, in_socket);
        outflow_serve(flow);
    }
}

void listeners_close(struct socket *socket)
{
    struct outflows *out = outflows_of(socket);

    while (!LIST_EMPTY(&out->listeners))
        close_listener(LIST_FIRST(&out->listeners));
    out->first_sends = 0;
    out->advertised_at = 0;
}

static void remove_names(struct socket *socket)
{
    const struct listener *listener;

    LIST_FOREACH (listener, &outflows_of(socket)->listeners, in_socket)
        folder_remove(&listener->entry);
}

void listeners_remove_names(void)
{
    links_visit(WATCH_LISTENER, remove_names);
}
