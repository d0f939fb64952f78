/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moving adopted sockets from udpdk's half of their epoll sets to the kernel's: one that is
 * released, or all of them in the child of a fork.
 */
#include "lib/event/set.h"

#include <stdlib.h>

/* A copy of an item. The items themselves lie in shared memory, and stay the parent's. */
struct member {
    struct set *set;
    struct socket *socket;
    int fd;
    struct epoll_event event;
};

/* As of the last fork. Under the table's lock. */
static struct member *members;
static size_t member_count;
static unsigned forks;
static bool locked_for_fork;

static struct member member_of(struct epitem *epitem)
{
    struct item *item = container_of(epitem, struct item, epitem);
    struct member member = {item->set, item->socket, item->fd, item->event};

    if (load_relaxed(&epitem->interest) == 0)
        member.event.events &= EPOLLONESHOT | EPOLLET; /* it has fired */
    return member;
}

static void add_to_kernel_set(struct member member)
{
    /* It may be there already: a parent and its child share the kernel's half. */
    epoll_ctl(member.set->kernel_set, EPOLL_CTL_ADD, member.fd, &member.event);
    atomic_fetch_add(&member.set->kernel_members, 1);
}

static bool has_its_descriptor(const struct member *member)
{
    return descriptor_find(member->fd) == &member->socket->object;
}

void sets_release_socket(struct socket *socket)
{
    struct epitem *epitem;

    LIST_FOREACH (epitem, &socket->sock->epitems, in_sock) {
        struct member member = member_of(epitem);

        if (!has_its_descriptor(&member))
            member.fd = socket->ksock.fd;
        add_to_kernel_set(member);
    }
    sets_forget_socket(socket);
}

/* Fills in `entries` unless it is NULL. Returns how many there are. */
static size_t list_adopted(struct member *entries)
{
    size_t count = 0;

    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        const struct socket *socket = socket_in_slot(slot);
        struct epitem *epitem;

        if (!load_relaxed(&socket->object.serial) || !socket->ksock.is_adopted)
            continue;
        LIST_FOREACH (epitem, &socket->sock->epitems, in_sock) {
            if (entries)
                entries[count] = member_of(epitem);
            count++;
        }
    }
    return count;
}

static void forget_members(void)
{
    free(members);
    members = NULL;
    member_count = 0;
}

static void before_fork(void)
{
    bool may_lock = call_may_begin();

    if (may_lock)
        table_lock();
    if (may_lock && calls_instance()) {
        size_t count = list_adopted(NULL);

        members = count > 0 ? calloc(count, sizeof(*members)) : NULL;
        member_count = members ? list_adopted(members) : 0;
    }
    locked_for_fork = may_lock;
    forks++;
}

static void after_fork_in_child(void)
{
    sets_renew_start_signal();
    if (locked_for_fork)
        table_unlock();
}

static void after_fork_in_parent(void)
{
    if (!descriptors_are_disowned())
        forget_members();
    if (locked_for_fork)
        table_unlock();
}

static void register_handlers(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void sets_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_handlers);
}

unsigned fork_count(void)
{
    return forks;
}

/* All sets at once, since this one may hold others. */
void sets_inherit(struct object *object)
{
    object->inherit = NULL;
    for (size_t i = 0; i < member_count; i++)
        if (members[i].socket->ksock.is_released || has_its_descriptor(&members[i]))
            add_to_kernel_set(members[i]);
    for (size_t i = 0; i < member_count; i++)
        if (has_its_descriptor(&members[i]))
            ksock_ops(members[i].socket)->release(members[i].socket, NULL);
    forget_members();
}
