/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/forks.h"

#include "lib/event/set.h"
#include "lib/socket/socket.h"
#include "poller/base/log.h"

#include <stdlib.h>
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
static unsigned forks;
static bool locked_for_fork;
/* The sets' adopted sockets at the fork. The items themselves are in the parent's memory. */
static struct member_list members;

static void prepare(void)
{
    bool may_lock = call_may_begin();

    if (may_lock)
        table_lock();
    if (may_lock && !descriptors_are_disowned())
        sets_list_adopted(&members);
    locked_for_fork = may_lock;
    forks++;
}

static void in_child(void)
{
    if (locked_for_fork)
        table_unlock();
}

static void in_parent(void)
{
    if (!descriptors_are_disowned()) {
        free(members.entries);
        members = (struct member_list){0};
    }
    in_child();
}

static void register_handlers(void)
{
    pthread_atfork(prepare, in_parent, in_child);
}

void forks_watch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_handlers);
}

unsigned forks_count(void)
{
    return forks;
}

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
            ksock_release(socket_in_slot(slot), "the child of a fork uses it");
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

static void claim(struct socket *socket)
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

    claim(socket);
    /* The parent may have seen a datagram, and made this child to take it. */
    for (int waits = 0; all && waits < CLAIM_PATIENCE_MS * US_PER_MS / CLAIM_POLL_US &&
                        atomic_load(&all->serials[socket_slot(socket)]) && is_served(all);
         waits++)
        sleep_us(CLAIM_POLL_US);
}

/* All sets at once, since this one may hold others. */
void forks_inherit_set(struct object *object)
{
    struct member_list list = members;

    object->inherit = NULL;
    members = (struct member_list){0};
    for (struct member *member = list.entries; member < list.entries + list.count; member++)
        if (member->socket->ksock.is_released ||
            descriptor_find(member->fd) == &member->socket->object)
            set_give_to_kernel(member->set, member->fd, member->event);
    for (struct member *member = list.entries; member < list.entries + list.count; member++)
        if (descriptor_find(member->fd) == &member->socket->object)
            claim(member->socket);
    free(list.entries);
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
