/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of an epoll set, and which of them are ready. */
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"
#include "lib/fd/ksock_poll.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last in the order of locks. It guards the sets' `news`, and changes to a socket's `items`. */
static pthread_mutex_t news_lock = PTHREAD_MUTEX_INITIALIZER;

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

uint32_t items_notify(struct socket *socket, uint32_t events)
{
    struct item *item;
    uint32_t bits = 0;

    pthread_mutex_lock(&news_lock);
    LIST_FOREACH (item, &socket->items, in_socket) {
        struct set *set = item->set;

        if (!item->epitem || !(atomic_load(&item->epitem->interest) & events))
            continue;

        struct readyfd *readyfd = &item->epitem->set->readyfd;

        if (set->watches_ksocks)
            atomic_fetch_add(&readyfd->rings, 1);
        if (!item->has_news)
            STAILQ_INSERT_TAIL(&set->news, item, in_news);
        item->has_news = true;
        atomic_store(&set->has_news, true);
        if (set->watches_ksocks)
            doorbell_ring(doorbells.numbered[readyfd->doorbell]);
        bits |= set_wake_bit(set);
    }
    pthread_mutex_unlock(&news_lock);
    return bits;
}

bool items_have_socket(struct socket *socket, const void *set)
{
    const struct item *item;

    pthread_mutex_lock(&news_lock);
    LIST_FOREACH (item, &socket->items, in_socket)
        if (item->set == set)
            break;
    pthread_mutex_unlock(&news_lock);
    return item != NULL;
}

static NOINLINE void collect_news(struct set *set)
{
    struct item *item;

    pthread_mutex_lock(&news_lock);
    store_relaxed(&set->has_listed, true);
    STAILQ_FOREACH(item, &set->news, in_news)
    {
        item->has_news = false;
        list(item);
    }
    STAILQ_INIT(&set->news);
    store_release(&set->has_news, false);
    pthread_mutex_unlock(&news_lock);
}

/* Moves the items that the engine has marked ready to the set's own list, oldest first. */
static void collect_ready(struct set *set)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);
    struct epitem *oldest = NULL;
    bool has_doubts = false;
    struct item *item;

    if (unlikely(atomic_load(&set->has_news)))
        collect_news(set);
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
        if (likely(epitem != &ready_list->alarm))
            list(epitem->item);
        else
            has_doubts = true;
    }
    if (unlikely(has_doubts))
        LIST_FOREACH (item, &set->items, in_set)
            if (item->epitem && atomic_compare_exchange_strong(&item->epitem->is_ready,
                                                               &(uint8_t){EPITEM_IN_DOUBT}, false))
                list(item);
}

static uint32_t interest_of(const struct item *item)
{
    return item->has_fired ? 0 : (item->event.events & UINT16_MAX) | EPOLLERR | EPOLLHUP;
}

static uint32_t events_of(const struct item *item)
{
    const struct shared *shared = item->set->engine->shared;
    uint32_t interest = interest_of(item);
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
            item->has_fired = true;
            store_relaxed(&item->epitem->interest, 0);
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

void items_watch_ksocks(struct set *set, bool on)
{
    int fd = ksock_poller.fd;

    if (fd < 0 || on == set->watches_ksocks)
        return;
    epoll_ctl(set->kernel_set, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd,
              &(struct epoll_event){EPOLLIN, {.u64 = (uintptr_t)set}});
    pthread_mutex_lock(&news_lock);
    set->watches_ksocks = on;
    pthread_mutex_unlock(&news_lock);
}

void items_settle_readyfd(struct set *set)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);

    if (unlikely(ready_list && ready_list->readyfd.doorbell)) {
        items_watch_ksocks(set, load_relaxed(&set->has_items));
        readyfd_settle(&ready_list->readyfd, any_is_ready, set);
    }
}

static void arm(struct item *item)
{
    struct set *set = item->set;

    atomic_store(&item->epitem->interest, interest_of(item));
    collect_ready(set);
    if (events_of(item))
        list(item);
    publish_list(set);
    atomic_thread_fence(memory_order_seq_cst);
    sleepers_wake(&set->engine->shared->sleepers, set_wake_bit(set));
}

static int attach(struct item *item)
{
    struct set *set = item->set;
    struct epitem *epitem = instance_ops->alloc(sizeof(*epitem));

    if (!epitem)
        return load_relaxed(&set->engine->shared->failed) || owner_is_gone ? -ENETDOWN : -ENOMEM;
    *epitem = (struct epitem){.set = load_relaxed(&set->ready_list), .item = item};
    if (socket_add_epitem(item->socket, epitem) < 0) {
        instance_ops->free(epitem);
        return -ENETDOWN;
    }
    item->epitem = epitem;
    return 0;
}

static int add(struct set *set, struct socket *socket, int fd, const struct epoll_event *event)
{
    struct item *item = malloc(sizeof(*item));

    if (!item)
        return -ENOMEM;
    *item = (struct item){.set = set, .socket = socket, .fd = fd, .event = *event};

    int result = attach(item);

    if (result < 0) {
        free(item);
        return result;
    }
    store_relaxed(&socket->leave_sets, sets_forget_socket);
    pthread_mutex_lock(&news_lock);
    LIST_INSERT_HEAD(&socket->items, item, in_socket);
    pthread_mutex_unlock(&news_lock);
    LIST_INSERT_HEAD(&set->items, item, in_set);
    store_relaxed(&set->has_items, true);
    atomic_fetch_or(&socket->set_bits, set_wake_bit(set));
    if (peer_ops())
        peer_ops()->follow_sets(socket);
    arm(item);
    return 0;
}

static void modify(struct item *item, const struct epoll_event *event)
{
    item->event = *event;
    item->has_fired = false;
    arm(item);
}

static void remove_item(struct item *item)
{
    struct set *set = item->set;

    pthread_mutex_lock(&news_lock);
    LIST_REMOVE(item, in_socket);
    pthread_mutex_unlock(&news_lock);
    if (item->epitem)
        socket_remove_epitem(item->socket, item->epitem);
    collect_ready(set);
    unlist(item);
    publish_list(set);
    LIST_REMOVE(item, in_set);
    store_relaxed(&set->has_items, !LIST_EMPTY(&set->items));
    instance_ops->free(item->epitem);
    free(item);
}

static struct item *find(const struct set *set, const struct socket *socket, int fd)
{
    struct item *item;

    LIST_FOREACH (item, &socket->items, in_socket)
        if (item->set == set && item->fd == fd)
            return item;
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
    if (result == 0 && item && !item->epitem && operation == EPOLL_CTL_MOD)
        result = attach(item);
    if (result < 0)
        return result;
    pthread_mutex_lock(&set->lock);
    if (!item)
        result = add(set, socket, fd, event);
    else if (operation == EPOLL_CTL_MOD)
        modify(item, event);
    else
        remove_item(item);
    items_settle_readyfd(set);
    pthread_mutex_unlock(&set->lock);
    return result;
}

void sets_forget_socket(struct socket *socket)
{
    for (struct item *item = LIST_FIRST(&socket->items), *next; item; item = next) {
        struct set *set = item->set;

        next = LIST_NEXT(item, in_socket);

        pthread_mutex_lock(&set->lock);
        remove_item(item);
        items_settle_readyfd(set);
        pthread_mutex_unlock(&set->lock);
    }
}

void sets_release_socket(struct socket *socket)
{
    const struct item *item;

    LIST_FOREACH (item, &socket->items, in_socket) {
        struct epoll_event event = item->event;
        bool has_its_descriptor = descriptor_find(item->fd) == &socket->object;

        if (item->has_fired)
            event.events &= EPOLLONESHOT | EPOLLET;
        syscall(SYS_epoll_ctl, item->set->kernel_set, EPOLL_CTL_ADD,
                has_its_descriptor ? item->fd : socket->ksock.fd, &event);
        atomic_fetch_add(&item->set->kernel_members, 1);
    }
    sets_forget_socket(socket);
}

void items_remove_all(struct set *set)
{
    for (struct item *item = LIST_FIRST(&set->items), *next; item; item = next) {
        next = LIST_NEXT(item, in_set);
        remove_item(item);
    }
}

void items_detach(struct set *set)
{
    struct item *item;

    LIST_FOREACH (item, &set->items, in_set) {
        instance_ops->free(item->epitem);
        item->epitem = NULL;
        item->is_listed = item->has_news = false;
    }
    STAILQ_INIT(&set->news);
    store_relaxed(&set->has_news, false);
    set->watches_ksocks = false;
    TAILQ_INIT(&set->ready);
    publish_list(set);
}

int items_reattach(struct set *set)
{
    struct item *item;
    int result = 0;

    LIST_FOREACH (item, &set->items, in_set)
        if (!item->epitem && result == 0 && (result = attach(item)) == 0)
            arm(item);
    return result;
}
