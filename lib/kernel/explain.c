/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/explain.h"

#include "lib/host/fallback.h"

#include <sys/stat.h>

enum { MAX_RELEASED = 1024 };

static struct released {
    int fd;
    ino_t inode;
    const char *reason; /* NULL: the entry is free */
} released[MAX_RELEASED];

static enum socket_path path_by_policy(const struct socket *socket, const char **reason)
{
    bool is_for_all = false;

    *reason = ksock_exists(socket) && socket->sock->binding.local.port
                  ? host_reason_for(&socket->sock->binding, &is_for_all)
                  : NULL;
    return !*reason ? PATH_UDPDK : is_for_all ? PATH_KERNEL : PATH_BOTH;
}

enum socket_path explain_path(const struct socket *socket, const char **reason)
{
    enum socket_path path = path_by_policy(socket, reason);

    if (path == PATH_UDPDK && ksock_exists(socket))
        *reason = load_relaxed(&socket->ksock.last_reason);
    return path == PATH_UDPDK && *reason ? PATH_BOTH : path;
}

void explain_binding(struct socket *socket)
{
    const char *reason;

    store_relaxed(&socket->ksock.last_reason, NULL);
    if (path_by_policy(socket, &reason) == PATH_KERNEL)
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
    if (reason == load_relaxed(&socket->ksock.last_reason))
        return;
    fallback_log(reason, "datagrams of UDP port %u go",
                 ntohs(kernel_socket_name(socket->ksock.fd, false).port));
    if (!host_reason_is_transient(reason))
        store_relaxed(&socket->ksock.last_reason, reason);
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

    if (load_relaxed(&socket->ksock.explained_at) == version || socket->ksock.is_released)
        return;
    store_relaxed(&socket->ksock.explained_at, version);

    struct endpoint local = kernel_socket_name(socket->ksock.fd, false);
    bool is_for_all;
    const char *reason = host_reason_for(&(struct binding){.local = local}, &is_for_all);

    log_reason(socket, reason && is_for_all ? reason : host_explain(local, peer));
}

static ino_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void explain_release(struct socket *socket, const char *reason)
{
    int fd = descriptor_next(0);

    while (fd >= 0 && descriptor_find(fd) != &socket->object)
        fd = descriptor_next(fd + 1);
    if (fd >= 0)
        released[fd % MAX_RELEASED] = (struct released){fd, inode_of(fd), reason};
}

void released_visit(released_visitor *visit, void *context)
{
    table_lock();
    for (const struct released *one = released; one < released + MAX_RELEASED; one++)
        if (one->reason && inode_of(one->fd) == one->inode)
            visit(one->fd, one->reason, context);
    table_unlock();
}
