/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/forks.h"

#include "lib/kernel/kernel.h"
#include "poller/base/log.h"

#include <sys/mman.h>

enum { CLAIM_PATIENCE_MS = 1000, CLAIM_POLL_US = 500 };

/* Shared with every child. */
struct claims {
    pthread_mutex_t server; /* robust, and held for as long as claims are served */
    _Atomic bool are_served;
    _Atomic bool has_warned;
    _Atomic bool has_any;
    _Atomic uint64_t serials[MAX_SOCKETS]; /* by slot; the parent clears what it has done */
};

static _Atomic(struct claims *) claims;

void forks_begin_serving(void)
{
    struct claims *fresh =
        mmap(NULL, sizeof(*fresh), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;

    if (fresh == MAP_FAILED)
        return;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&fresh->server, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&fresh->server);
    /* The kernel cannot take over an address of udpdk's own, so the parent keeps such sockets. */
    atomic_store(&fresh->are_served, host_shares() || !host_has_own());
    atomic_store(&claims, fresh);
}

void forks_serve(void)
{
    struct claims *all = atomic_load(&claims);

    if (!all || !atomic_exchange(&all->has_any, false))
        return;
    table_lock();
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        uint64_t serial = atomic_load(&all->serials[slot]);

        if (serial != 0 && load_relaxed(&socket_in_slot(slot)->object.serial) == serial)
            kernel_release(socket_in_slot(slot), "the child of a fork uses it");
        atomic_compare_exchange_strong(&all->serials[slot], &serial, 0);
    }
    table_unlock();
}

void forks_end_serving(void)
{
    struct claims *all = atomic_exchange(&claims, NULL);

    if (all) {
        atomic_store(&all->are_served, false);
        pthread_mutex_unlock(&all->server);
        munmap(all, sizeof(*all));
    }
}

void forks_warn(void)
{
    struct claims *all = atomic_load(&claims);

    if (all && !atomic_exchange(&all->has_warned, true))
        log_warning("after a fork, the child's UDP sockets go through the kernel; keep %s in the "
                    "foreground, in one process, for udpdk to carry them",
                    program_invocation_short_name);
}

/* The parent may have ended, as a daemon's does. */
static bool is_served(struct claims *all)
{
    if (atomic_load(&all->are_served) && pthread_mutex_trylock(&all->server) != EBUSY)
        atomic_store(&all->are_served, false);
    return atomic_load(&all->are_served);
}

void forks_claim(struct socket *socket)
{
    struct claims *all = atomic_load(&claims);

    forks_warn();
    socket->ksock.is_released = true;
    if (all) {
        atomic_store(&all->serials[socket_slot(socket)], load_relaxed(&socket->object.serial));
        atomic_store(&all->has_any, true);
    }
    descriptors_remove(&socket->object);
}

void forks_inherit_socket(struct object *object)
{
    struct socket *socket = container_of(object, struct socket, object);
    struct claims *all = atomic_load(&claims);

    forks_claim(socket);
    /* The parent may have seen a datagram, and made this child to take it. */
    for (int waits = 0; all && waits < CLAIM_PATIENCE_MS * US_PER_MS / CLAIM_POLL_US &&
                        atomic_load(&all->serials[socket_slot(socket)]) && is_served(all);
         waits++)
        sleep_us(CLAIM_POLL_US);
}

void forks_disown(void)
{
    for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
        if (descriptor_kind(fd) == OBJECT_SOCKET) {
            struct socket *socket = container_of(descriptor_find(fd), struct socket, object);

            descriptor_close_hidden(&(int){atomic_exchange(&socket->ksock.fd, -1)});
        }
    }
}
