/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and destroying epoll sets, their readiness descriptors, and udpdk_epoll_ctl(). */
#include "lib/event/set.h"

#include "lib/fd/doorbells.h"
#include "lib/fd/ksock_poll.h"
#include "poller/base/unix_socket.h"

#include <sys/eventfd.h>
#include <udpdk/udpdk.h>

static struct set sets[MAX_EPOLL_SETS];
static _Atomic unsigned high_water; /* no set from here on has ever been used */
static _Atomic int start_signal = -1;

static unsigned slot_of(const struct set *set)
{
    return (unsigned)(set - sets);
}

uint32_t set_wake_bit(const struct set *set)
{
    return wake_bit_for_set(slot_of(set));
}

static void count_readyfds(const struct set *set, int change)
{
    const struct item *item;

    LIST_FOREACH (item, &set->items, in_set)
        if (item->epitem)
            atomic_fetch_add(&item->socket->sock->readyfds, (uint32_t)change);
}

/* The readiness descriptor is a member of the kernel's half, under the set's own address. */
static int start_readyfd(struct set *set, struct readyfd *readyfd)
{
    int hidden = descriptor_move_to_hiding(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event event = {EPOLLIN, {.u64 = (uintptr_t)set}};

    if (hidden >= 0 && epoll_ctl(set->kernel_set, EPOLL_CTL_ADD, hidden, &event) < 0) {
        descriptor_close_hidden(&hidden);
        hidden = -ENOMEM;
    }
    count_readyfds(set, 1);
    if (peer_ops())
        peer_ops()->follow_all();

    int result = instance_ops->start_readyfd(set->engine, readyfd,
                                             DOORBELL_OF_FIRST_SET + slot_of(set), hidden);

    if (result < 0)
        count_readyfds(set, -1);
    items_settle_readyfd(set);
    return result;
}

/* With the set's lock held. */
static int switch_readyfd(struct set *set, bool on)
{
    struct ready_list *ready_list = load_relaxed(&set->ready_list);

    if (!ready_list || on == (ready_list->readyfd.doorbell != 0))
        return 0;
    if (on)
        return start_readyfd(set, &ready_list->readyfd);
    items_watch_ksocks(set, false);
    epoll_ctl(set->kernel_set, EPOLL_CTL_DEL, doorbells.numbered[ready_list->readyfd.doorbell],
              NULL);
    instance_ops->stop_readyfd(set->engine, &ready_list->readyfd);
    count_readyfds(set, -1);
    return 0;
}

int set_make_pollable(struct set *set, bool on)
{
    pthread_mutex_lock(&set->lock);

    int result = switch_readyfd(set, on);

    if (result == 0)
        store_relaxed(&set->is_pollable, on);
    pthread_mutex_unlock(&set->lock);
    return result;
}

int set_attach(struct set *set, struct engine *engine)
{
    if (!load_relaxed(&set->ready_list)) {
        struct ready_list *ready_list = instance_ops->alloc(sizeof(*ready_list));

        if (!ready_list)
            return load_relaxed(&engine->shared->failed) || owner_is_gone ? -ENETDOWN : -ENOMEM;
        ready_list->wake_bit = set_wake_bit(set);
        pthread_mutex_lock(&set->lock);
        set->engine = engine;
        set->has_seen_failure = false;
        store_release(&set->ready_list, ready_list);
        pthread_mutex_unlock(&set->lock);
    }
    return load_relaxed(&set->is_pollable) ? set_make_pollable(set, true) : 0;
}

static void detach(struct set *set)
{
    pthread_mutex_lock(&set->lock);
    items_remove_all(set);
    switch_readyfd(set, false);
    instance_ops->free(atomic_exchange(&set->ready_list, NULL));
    pthread_mutex_unlock(&set->lock);
}

static void destroy(struct object *object)
{
    struct set *set = container_of(object, struct set, object);

    if (load_relaxed(&set->ready_list) || load_relaxed(&set->has_items))
        detach(set);
    store_relaxed(&set->is_pollable, false);
    descriptor_close_hidden(&set->kernel_set);
    set->is_open = false;
}

static int pollable(struct object *object, const int *on)
{
    struct set *set = container_of(object, struct set, object);
    int result = on ? set_make_pollable(set, *on) : 0;

    return result < 0 ? result : load_relaxed(&set->is_pollable);
}

static int open_start_signal(bool is_running)
{
    start_signal = descriptor_move_to_hiding(eventfd(is_running, EFD_CLOEXEC | EFD_NONBLOCK));
    return start_signal;
}

/* A thread in an offline call may have held a set's lock, and its parent's start is not its own. */
void sets_after_fork(void)
{
    for (struct set *set = sets; set < sets + load_relaxed(&high_water); set++) {
        set->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        store_relaxed(&set->direct_waiters, 0);
    }
    if (start_signal >= 0) {
        descriptor_close_hidden(&(int){start_signal});
        open_start_signal(calls_instance() != NULL);
    }
}

static int open_set(int flags)
{
    struct set *set = sets;

    while (set < sets + MAX_EPOLL_SETS && set->is_open)
        set++;
    if (set == sets + MAX_EPOLL_SETS ||
        (start_signal < 0 && open_start_signal(calls_instance() != NULL) < 0))
        return -EMFILE;

    int fd = epoll_create1(flags);

    set->kernel_set = fd < 0 ? -errno : descriptor_hide(fd);
    if (set->kernel_set < 0) {
        close_fd(&fd);
        return set->kernel_set;
    }
    set->is_open = true;
    store_relaxed(&set->kernel_members, 0);
    store_relaxed(&set->direct_waiters, 0);
    store_relaxed(&set->has_nested, false);
    pthread_mutex_lock(&set->lock);
    TAILQ_INIT(&set->ready);
    STAILQ_INIT(&set->news);
    pthread_mutex_unlock(&set->lock);
    store_release(&high_water, RTE_MAX(load_relaxed(&high_water), slot_of(set) + 1));
    object_open(&set->object, OBJECT_SET, destroy);
    set->object.pollable = pollable;

    int result = descriptor_add(fd, &set->object);

    if (result < 0)
        close_fd(&fd);
    return result;
}

void sets_disown(void)
{
    for (struct set *set = sets; set < sets + load_relaxed(&high_water); set++)
        *set = (struct set){.object = set->object,
                            .kernel_set = set->kernel_set,
                            .kernel_members = 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .is_open = set->is_open};
}

int udpdk_epoll_create1(int flags)
{
    if (descriptors_are_disowned())
        return epoll_create1(flags);
    return call_lock_table() ? call_unlock_table(open_set(flags)) : -1;
}

int udpdk_epoll_create(int size)
{
    return size > 0 ? udpdk_epoll_create1(0) : (int)public_result(-EINVAL);
}

static struct set *set_of(int fd)
{
    return descriptor_kind(fd) == OBJECT_SET ? container_of(descriptor_find(fd), struct set, object)
                                             : NULL;
}

int set_enable_readyfd(int fd)
{
    if (!call_lock_table())
        return -errno;

    int result = set_of(fd) ? set_make_pollable(set_of(fd), true) : 0;

    call_unlock_table(0);
    return result;
}

/* `set` is NULL if `epfd` is not ours. */
static int control_kernel_half(struct set *set, int epfd, int operation, int fd,
                               struct epoll_event *event)
{
    struct set *inner = operation == EPOLL_CTL_ADD ? set_of(fd) : NULL;
    struct shared *shared = calls_instance();
    int result = inner ? set_make_pollable(inner, true) : 0;

    if (result < 0 || epoll_ctl(epfd, operation, fd, event) < 0)
        return result < 0 ? result : -errno;
    if (!set || operation == EPOLL_CTL_MOD)
        return 0;
    if (inner)
        store_relaxed(&set->has_nested, true);
    atomic_fetch_add(&set->kernel_members, operation == EPOLL_CTL_ADD ? 1U : -1U);
    if (shared && operation == EPOLL_CTL_ADD)
        sleepers_wake(&shared->sleepers, set_wake_bit(set));
    return 0;
}

static int control(int epfd, int operation, int fd, struct epoll_event *event)
{
    struct set *set = set_of(epfd);

    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return control_kernel_half(set, epfd, operation, fd, event);

    struct socket *socket = container_of(descriptor_find(fd), struct socket, object);

    if (operation != EPOLL_CTL_DEL && !event)
        return -EFAULT;
    if (descriptors_are_disowned())
        return -ENETDOWN;
    if (set)
        return items_control(set, operation, socket, fd, event);

    int result = control_kernel_half(NULL, epfd, operation, fd, event);

    /* It would never be reported. The kernel has been asked first, for the sake of its errors. */
    if (result == 0 && operation == EPOLL_CTL_ADD && !load_relaxed(&socket->is_pollable)) {
        epoll_ctl(epfd, EPOLL_CTL_DEL, fd, NULL);
        result = -EPERM;
    }
    return result;
}

int udpdk_epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
    bool has_set = descriptor_find(epfd) != NULL;

    if (!descriptor_find(fd) && !has_set)
        return epoll_ctl(epfd, op, fd, event);
    if (!call_lock_table())
        return -1;

    int result;

    do
        result = control(epfd, op, fd, event);
    while (result == -ENETDOWN && calls_move_if_due());

    if (set_of(epfd))
        set_wake_direct_waiters(set_of(epfd));
    return call_unlock_table(result);
}

void sets_settle(void)
{
    ksock_catch_up();
    for (struct set *set = sets, *end = sets + load_acquire(&high_water); set < end; set++) {
        if (!load_relaxed(&set->is_pollable))
            continue;
        pthread_mutex_lock(&set->lock);
        items_settle_readyfd(set);
        pthread_mutex_unlock(&set->lock);
    }
}

int sets_strip_readyfds(struct epoll_event *events, int count)
{
    int kept = 0;

    for (int i = 0; i < count; i++)
        if (events[i].data.u64 - (uintptr_t)sets >= sizeof(sets))
            events[kept++] = events[i];
    return count < 0 ? count : kept;
}

int sets_start_signal(void)
{
    return start_signal;
}

void sets_detach(bool are_inherited)
{
    for (struct set *set = sets; set < sets + load_relaxed(&high_water); set++) {
        struct ready_list *ready_list = load_relaxed(&set->ready_list);

        pthread_mutex_lock(&set->lock);
        if (ready_list && ready_list->readyfd.doorbell && !are_inherited)
            epoll_ctl(set->kernel_set, EPOLL_CTL_DEL,
                      doorbells.numbered[ready_list->readyfd.doorbell], NULL);
        store_release(&set->ready_list, NULL);
        instance_ops->free(ready_list);
        items_detach(set);
        pthread_mutex_unlock(&set->lock);
    }
}

int sets_reattach(void)
{
    int result = 0;

    for (struct set *set = sets; set < sets + load_relaxed(&high_water) && result == 0; set++) {
        if (LIST_EMPTY(&set->items) ||
            (result = set_attach(set, LIST_FIRST(&set->items)->socket->engine)) < 0)
            continue;
        pthread_mutex_lock(&set->lock);
        result = items_reattach(set);
        items_settle_readyfd(set);
        pthread_mutex_unlock(&set->lock);
    }
    return result;
}

void sets_start(void)
{
    if (start_signal >= 0)
        doorbell_ring(start_signal);
}

void sets_prepare_to_stop(void)
{
    if (start_signal >= 0)
        doorbell_drain(start_signal);
}

void sets_stop(void)
{
    for (unsigned slot = 0; slot < load_relaxed(&high_water); slot++)
        if (load_relaxed(&sets[slot].ready_list))
            detach(&sets[slot]);
}
