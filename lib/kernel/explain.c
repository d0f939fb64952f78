/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/explain.h"

#include "lib/host/fallback.h"

/* A socket whose reasons alternate must not ask the owner for each datagram. */
enum { TELL_GAP_MS = 1000 };

static enum socket_path path_by_policy(const struct socket *socket, const char **reason)
{
    bool is_for_all = false;

    *reason = socket->sock->binding.has_ksock && socket->sock->binding.local.port
                  ? host_reason_for(&socket->sock->binding, &is_for_all)
                  : NULL;
    return !*reason ? PATH_UDPDK : is_for_all ? PATH_KERNEL : PATH_BOTH;
}

enum socket_path explain_path(const struct socket *socket, const char **reason)
{
    enum socket_path path = path_by_policy(socket, reason);

    if (path == PATH_UDPDK && load_acquire(&socket->sock->kernel.has_reason))
        *reason = load_relaxed(&socket->ksock.shown_reason);
    return path == PATH_UDPDK && *reason ? PATH_BOTH : path;
}

void explain_binding(struct socket *socket)
{
    const char *reason;

    store_relaxed(&socket->sock->kernel.has_reason, false);
    bool is_kernels = !owner_is_gone && path_by_policy(socket, &reason) == PATH_KERNEL;

    if (!atomic_exchange(&socket->sock->kernel.is_explained, is_kernels) && is_kernels)
        fallback_log(reason, "UDP port %u goes", ntohs(socket->sock->binding.local.port));
}

static void explain_visited(const struct socket *socket, struct socket_owner owner, void *context)
{
    (void)owner;
    (void)context;
    explain_binding((struct socket *)socket);
}

void explain_all(void)
{
    sockets_visit(explain_visited, NULL);
}

static void log_reason(struct socket *socket, const char *reason)
{
    struct ksock *ksock = &socket->ksock;
    bool has_reason = load_relaxed(&socket->sock->kernel.has_reason);

    if (has_reason && reason == load_relaxed(&ksock->last_reason))
        return;
    if (!fallback_is_logged(reason))
        fallback_log(reason, "some datagrams, first on UDP port %u, go",
                     ntohs(kernel_socket_name(ksock->fd, false).port));
    if (host_reason_is_transient(reason) ||
        (has_reason && within_ms(clock_now(), load_relaxed(&ksock->told_at), TELL_GAP_MS)))
        return;
    store_relaxed(&ksock->last_reason, reason);
    store_relaxed(&ksock->told_at, clock_now());
    socket_command(
        socket, (struct socket_command){SOCKET_EXPLAIN, .data = reason, (socklen_t)strlen(reason)});
    store_release(&socket->sock->kernel.has_reason, true);
}

void explain_sent(struct socket *socket, int result, const char *reason)
{
    if (!reason)
        reason = load_relaxed(&socket->ksock.next_reason);
    store_relaxed(&socket->ksock.next_reason, NULL);
    if (reason && (result == 0 || result == -EPERM))
        log_reason(socket, reason);
}

/* Finding out takes system calls, so one datagram is looked at each second, or when routes change.
 */
void explain_received(struct socket *socket, struct endpoint peer)
{
    uint32_t version = load_relaxed(&socket->engine->shared->paths.version) +
                       (uint32_t)(clock_now() / ticks_from_ms(1000));

    if (load_relaxed(&socket->ksock.explained_at) == version || ksock_is_released(socket))
        return;
    store_relaxed(&socket->ksock.explained_at, version);

    struct endpoint local = kernel_socket_name(socket->ksock.fd, false);
    bool is_for_all;
    const char *reason = host_reason_for(&(struct binding){.local = local}, &is_for_all);

    log_reason(socket, reason && is_for_all ? reason : host_explain(local, peer));
}
