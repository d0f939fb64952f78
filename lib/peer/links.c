/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of flows and listeners, and their descriptors in the monitor's set. */
#include "lib/peer/state.h"
#include "poller/base/memory_map.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>

struct peer_socket *peer_sockets;
_Thread_local unsigned long peer_datagrams FAST_TLS;

static struct listener listeners[MAX_FLOWS];
static struct outflow outflows[MAX_FLOWS];
static struct inflow inflows[MAX_FLOWS];

static const struct {
    void *first;
    size_t size;
} arrays[LINK_KINDS] = {
    [WATCH_LISTENER] = {listeners, sizeof(*listeners)},
    [WATCH_OUTFLOW] = {outflows, sizeof(*outflows)},
    [WATCH_INFLOW] = {inflows, sizeof(*inflows)},
};

static unsigned limit;
static _Atomic unsigned used[LINK_KINDS]; /* none beyond these has been touched */

/* The memory stays for good, since a poll may race with a stop. */
int links_start(void)
{
    enum { SHARE = 8 };
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    limit = (unsigned)RTE_MIN(files.rlim_cur / SHARE, (rlim_t)MAX_FLOWS);
    if (peer_sockets)
        return 0;

    void *memory = memory_map_sparse(NULL, MAX_SOCKETS * sizeof(*peer_sockets),
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1);

    if (memory == MAP_FAILED)
        return -errno;
    peer_sockets = memory;
    return 0;
}

struct peer_link *link_at(enum watch_kind kind, unsigned index)
{
    return RTE_PTR_ADD(arrays[kind].first, index * arrays[kind].size);
}

int watch_add(enum watch_kind kind, unsigned index, int fd, uint32_t events)
{
    return ksock_monitor_add_peers(fd, events, kind << 16 | index);
}

void watch_remove(int *fd)
{
    if (*fd >= 0)
        ksock_monitor_forget(*fd);
    descriptor_close_hidden(fd);
}

void *link_open(enum watch_kind kind, struct socket *socket, int fd)
{
    static atomic_flag has_told = ATOMIC_FLAG_INIT;

    for (unsigned index = 0; index < limit; index++) {
        struct peer_link *link = link_at(kind, index);

        if (load_relaxed(&link->socket) ||
            !atomic_compare_exchange_strong(&link->socket, &(struct socket *){NULL}, socket))
            continue;
        for (unsigned seen = 0;
             seen <= index && !atomic_compare_exchange_weak(&used[kind], &seen, index + 1);)
            continue;
        memset(&link->fd, 0, arrays[kind].size - offsetof(struct peer_link, fd));
        link->fd = fd;
        if (watch_add(kind, index, fd, EPOLLIN | EPOLLRDHUP | EPOLLET) == 0)
            return link;
        link_close(link);
        return NULL;
    }
    if (!atomic_flag_test_and_set(&has_told))
        log_warning("this process has %u flows with peers, which is the limit or an eighth of "
                    "ulimit -n; further ones take their usual path",
                    limit);
    descriptor_close_hidden(&fd);
    return NULL;
}

void link_hang_up(struct peer_link *link)
{
    watch_remove(&link->fd);
}

void link_close(struct peer_link *link)
{
    link_hang_up(link);
    atomic_store(&link->socket, NULL);
}

void links_visit(enum watch_kind kind, void (*visit)(struct socket *socket))
{
    for (unsigned index = 0; index < atomic_load(&used[kind]); index++) {
        struct socket *socket = atomic_load(&link_at(kind, index)->socket);

        if (socket)
            visit(socket);
    }
}

int cancellation_off(void)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

void cancellation_restore(int state)
{
    pthread_setcancelstate(state, NULL);
}
