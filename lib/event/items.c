/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of an epoll set, and which of them are ready. */
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"

static void list(struct item *item)
{
    if (!item->is_listed)
        TAILQ_INSERT_TAIL(&item->set->ready, item, in_ready);
    item->is_listed = true;
}

static void unlist(struct item *item)
{
    if (item->is_listed)
        TAILQ_REMOVE(&item->set->ready, item, in_ready);
    item->is_listed = false;
}

/* Without the lock, a waiter reads the engine's ready list and then `has_listed`. */
static void publish_list(struct set *set)
{
    store_release(&set->has_listed, !TAILQ_EMPTY(&set->ready));
}

/* Moves the items that the engine has marked ready to the set's own list, oldest first. */
static void collect_ready(struct set *set)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);
    struct epitem *oldest = NULL;
    struct item *item;

    if (!ready_list)
        return;
    if (unlikely(load_relaxed(&set->engine->shared->failed)) && !set->has_seen_failure) {
        set->has_seen_failure = true;
        LIST_FOREACH (item, &set->items, in_set)
            list(item);
    }
    if (!load_relaxed(&ready_list->ready))
        return;
    store_relaxed(&set->has_listed, true);
    for (struct epitem *epitem = atomic_exchange(&ready_list->ready, NULL), *next; epitem;
         epitem = next) {
        next = epitem->next_ready;
        epitem->next_ready = oldest;
        oldest = epitem;
    }
    for (struct epitem *epitem = oldest, *next; epitem; epitem = next) {
        next = epitem->next_ready;
        store_release(&epitem->is_ready, false);
        list(container_of(epitem, struct item, epitem));
    }
}

static uint32_t events_of(const struct item *item)
{
    const struct shared *shared = item->set->engine->shared;
    uint32_t interest = load_relaxed(&item->epitem.interest);
    uint32_t events = socket_events(shared, item->socket, interest);

    if (events)
        return events;
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in notify_epitems() */
    return socket_events(shared, item->socket, interest);
}

int items_report(struct set *set, struct epoll_event *events, int room)
{
    struct item *first_again = NULL;
    int count = 0;

    collect_ready(set);
    for (struct item *item; count < room && (item = TAILQ_FIRST(&set->ready)) != first_again;) {
        uint32_t ready = events_of(item);

        unlist(item);
        if (!ready)
            continue;
        events[count++] = (struct epoll_event){ready, item->event.data};
        if (item->event.events & EPOLLONESHOT) {
            store_relaxed(&item->epitem.interest, 0);
        } else if (!(item->event.events & EPOLLET)) {
            list(item);
            first_again = first_again ? first_again : item;
        }
    }
    publish_list(set);
    return count;
}

static bool any_is_ready(void *owner)
{
    struct set *set = owner;

    collect_ready(set);
    while (!TAILQ_EMPTY(&set->ready) && !events_of(TAILQ_FIRST(&set->ready)))
        unlist(TAILQ_FIRST(&set->ready));
    publish_list(set);
    return !TAILQ_EMPTY(&set->ready);
}

void items_settle_readyfd(struct set *set)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);

    if (unlikely(ready_list && ready_list->readyfd.doorbell))
        readyfd_settle(&ready_list->readyfd, any_is_ready, set);
}

static void arm(struct item *item, const struct epoll_event *event)
{
    struct set *set = item->set;

    item->event = *event;
    atomic_store(&item->epitem.interest, (event->events & UINT16_MAX) | EPOLLERR | EPOLLHUP);
    collect_ready(set);
    if (events_of(item))
        list(item);
    publish_list(set);
    atomic_thread_fence(memory_order_seq_cst);
    sleepers_wake(&set->engine->shared->sleepers, set_wake_bit(set));
}

static int add(struct set *set, struct socket *socket, int fd, const struct epoll_event *event)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);
    struct item *item = instance_ops->alloc(sizeof(*item));

    if (!item)
        return load_relaxed(&set->engine->shared->failed) ? -ENETDOWN : -ENOMEM;
    *item = (struct item){.epitem.set = ready_list, .set = set, .socket = socket, .fd = fd};
    if (socket_add_epitem(socket, &item->epitem) < 0) {
        instance_ops->free(item);
        return -ENETDOWN;
    }
    store_relaxed(&socket->leave_sets, sets_forget_socket);
    LIST_INSERT_HEAD(&set->items, item, in_set);
    store_relaxed(&set->has_items, true);
    arm(item, event);
    return 0;
}

static void remove_item(struct item *item)
{
    struct set *set = item->set;

    socket_remove_epitem(item->socket, &item->epitem);
    collect_ready(set);
    unlist(item);
    publish_list(set);
    LIST_REMOVE(item, in_set);
    store_relaxed(&set->has_items, !LIST_EMPTY(&set->items));
    instance_ops->free(item);
}

static struct item *find(const struct set *set, const struct socket *socket, int fd)
{
    struct epitem *epitem;

    LIST_FOREACH (epitem, &socket->sock->epitems, in_sock) {
        struct item *item = container_of(epitem, struct item, epitem);

        if (item->set == set && item->fd == fd)
            return item;
    }
    return NULL;
}

static int check_operation(int operation, const struct item *item, const struct epoll_event *event)
{
    const uint32_t fit_exclusive =
        EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE;

    if (operation != EPOLL_CTL_DEL && (event->events & EPOLLEXCLUSIVE) &&
        (operation != EPOLL_CTL_ADD || (event->events & ~fit_exclusive)))
        return -EINVAL;
    if (operation == EPOLL_CTL_ADD)
        return item ? -EEXIST : 0;
    if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL)
        return -EINVAL;
    if (!item)
        return -ENOENT;
    return operation == EPOLL_CTL_MOD && (item->event.events & EPOLLEXCLUSIVE) ? -EINVAL : 0;
}

int items_control(struct set *set, int operation, struct socket *socket, int fd,
                  const struct epoll_event *event)
{
    struct item *item = find(set, socket, fd);
    int result = check_operation(operation, item, event);

    if (result == 0)
        result = set_attach(set, socket->engine);
    if (result < 0)
        return result;
    pthread_mutex_lock(&set->lock);
    if (!item)
        result = add(set, socket, fd, event);
    else if (operation == EPOLL_CTL_MOD)
        arm(item, event);
    else
        remove_item(item);
    items_settle_readyfd(set);
    pthread_mutex_unlock(&set->lock);
    return result;
}

void sets_forget_socket(struct socket *socket)
{
    for (struct epitem *epitem; (epitem = LIST_FIRST(&socket->sock->epitems)) != NULL;) {
        struct item *item = container_of(epitem, struct item, epitem);
        struct set *set = item->set;

        pthread_mutex_lock(&set->lock);
        remove_item(item);
        items_settle_readyfd(set);
        pthread_mutex_unlock(&set->lock);
    }
}

void items_remove_all(struct set *set)
{
    while (!LIST_EMPTY(&set->items))
        remove_item(LIST_FIRST(&set->items));
}
