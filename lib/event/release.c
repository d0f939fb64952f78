/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving a socket from udpdk's half of its sets to the kernel's. */
#include "lib/event/set.h"

#include <stdlib.h>

void set_give_to_kernel(struct set *set, int fd, struct epoll_event event)
{
    /* It may be there already: a parent and its child share the kernel's half. */
    epoll_ctl(set->kernel_set, EPOLL_CTL_ADD, fd, &event);
    atomic_fetch_add(&set->kernel_members, 1);
}

static struct member member_of(struct epitem *epitem)
{
    struct item *item = container_of(epitem, struct item, epitem);
    struct member member = {item->set, item->socket, item->fd, item->event};

    if (load_relaxed(&epitem->interest) == 0)
        member.event.events &= EPOLLONESHOT | EPOLLET; /* it has fired */
    return member;
}

void sets_release_socket(struct socket *socket)
{
    struct epitem *epitem;

    LIST_FOREACH (epitem, &socket->sock->epitems, in_sock) {
        struct member member = member_of(epitem);
        bool is_open = descriptor_find(member.fd) == &socket->object;

        set_give_to_kernel(member.set, is_open ? member.fd : socket->ksock.fd, member.event);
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

        if (!load_relaxed(&socket->object.serial) || !load_relaxed(&socket->ksock.is_adopted))
            continue;
        LIST_FOREACH (epitem, &socket->sock->epitems, in_sock) {
            if (entries)
                entries[count] = member_of(epitem);
            count++;
        }
    }
    return count;
}

void sets_list_adopted(struct member_list *list)
{
    size_t count = calls_instance() ? list_adopted(NULL) : 0;

    list->entries = count > 0 ? calloc(count, sizeof(*list->entries)) : NULL;
    list->count = list->entries ? list_adopted(list->entries) : 0;
}
