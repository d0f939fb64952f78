/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_epoll_wait() and udpdk_epoll_pwait(). */
#include "lib/event/set.h"
#include "lib/fd/ksock_poll.h"

#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

struct set_wait {
    struct wait wait;
    struct pollfd kernel[2 + SLEEP_FDS];
};

static int report_socket_half(struct set *set, struct epoll_event *events, int room)
{
    pthread_mutex_lock(&set->lock);

    int count = items_report(set, events, room);

    items_settle_readyfd(set);
    pthread_mutex_unlock(&set->lock);
    /* The engine must see the items unmarked before the caller reads its sockets empty. */
    fence_after_atomic();
    return count;
}

/* Leaves the set's own readiness descriptor out. */
static int report_kernel_half(struct set *set, struct epoll_event *events, int room)
{
    int kept = 0;

    if (load_relaxed(&set->has_nested))
        sets_settle();
    /* If the readiness descriptor took the only place, the kernel has moved it behind the others.
     */
    for (int tries = 0, count = 1; tries < 2 && kept == 0 && count > 0; tries++) {
        count = (int)syscall(SYS_epoll_pwait, set->kernel_set, events, room, 0, NULL, 0);
        kept = RTE_MAX(sets_strip_readyfds(events, count), 0);
    }
    return kept;
}

/* The two halves go first alternately, so that neither can starve the other. */
static NOINLINE int report_both(struct set *set, struct epoll_event *events, int room)
{
    bool kernel_is_first = atomic_fetch_add(&set->waits, 1) % 2;
    int count = (kernel_is_first ? report_kernel_half : report_socket_half)(set, events, room);

    if (count < room)
        count += (kernel_is_first ? report_socket_half : report_kernel_half)(set, events + count,
                                                                             room - count);
    return count;
}

static bool may_have_events(const struct set *set)
{
    const struct ready_list *ready_list = load_acquire(&set->ready_list);

    return ready_list && (atomic_load(&ready_list->ready) || atomic_load(&set->has_news) ||
                          load_acquire(&set->has_listed));
}

static void poll_peers(const struct wait *wait)
{
    if (unlikely(peer_ops()) && wait->engine)
        peer_ops()->poll_sets(wait->bits, NULL, NULL);
}

static void arm_peers(const struct wait *wait)
{
    peer_ops()->poll_sets(wait->bits, items_have_socket, wait->call->set);
}

/* Also when the set has changed so that it must be waited for in another way. */
static bool should_wake(const struct wait *wait)
{
    const struct set *set = wait->call->set;

    poll_peers(wait);
    return may_have_events(set) || (wait->is_passive && set_has_udpdk_members(set)) ||
           (wait->kernel_count == 0 && load_relaxed(&set->kernel_members) > 0);
}

static NOINLINE int wait_offline(struct set_wait *state)
{
    state->kernel[1] = (struct pollfd){.fd = sets_start_signal(), .events = POLLIN};
    state->wait.kernel_count = 2;

    int result = wait_in_kernel(&state->wait);

    if (result == 0)
        call_attach(state->wait.call);
    return result;
}

static void describe_wait(struct set_wait *state)
{
    struct wait *wait = &state->wait;
    const struct set *set = wait->call->set;

    state->kernel[0] = (struct pollfd){.fd = set->kernel_set, .events = POLLIN};
    wait->kernel_count = load_relaxed(&set->kernel_members) > 0;
    wait->engine = call_engine(wait->call);
    wait->is_passive = !set_has_udpdk_members(set);
    wait->is_brief = wait->timeout_ns == 0 && load_relaxed(&set->is_pollable);
}

static int wait_for_events(struct set_wait *state, struct epoll_event *events, int room)
{
    struct wait *wait = &state->wait;
    struct call *call = wait->call;
    bool has_waited = false;
    int result = 0;

    for (; result == 0; has_waited = true) {
        describe_wait(state);
        poll_peers(wait);
        if (!has_waited && wait->kernel_count > 0 && wait->engine && !wait->is_passive &&
            !may_have_events(call->set))
            wait_poll_once(wait);

        /* Just after a wait that a socket has ended, the kernel can be left for the next call. */
        int count =
            wait->kernel_count == 0 || has_waited ? report_socket_half(call->set, events, room) : 0;

        if (count == 0 && wait->kernel_count > 0)
            count = report_both(call->set, events, room);
        if (count > 0) {
            if (!has_waited && wait->engine && !wait->is_passive)
                wait_keep_port_polled(wait, clock_now());
            call->self->clockless_receives = 1;
            return count;
        }
        if (has_waited && wait->timeout_ns == 0)
            return 0;
        call->self->sends_in_a_row = 0;
        result = likely(wait->engine) ? wait_until(wait, clock_now()) : wait_offline(state);
    }
    return result == -EAGAIN ? 0 : result == -EBADF ? -EINTR : result;
}

static FLATTEN NOINLINE int wait_for_both_halves(int epfd, struct epoll_event *events,
                                                 int maxevents, int timeout,
                                                 const sigset_t *sigmask)
{
    struct set_wait state;
    struct call call;

    pthread_testcancel();
    if (unlikely(!call_begin(&call, epfd, OBJECT_SET)))
        return call.is_foreign ? (int)public_result(-EBADF) : -1;
    if (unlikely(maxevents <= 0 || (size_t)maxevents > INT_MAX / sizeof(*events)))
        return (int)call_end(&call, -EINVAL);
    if (unlikely(!events))
        return (int)call_end(&call, -EFAULT);
    if (call.shared)
        ksock_catch_up();
    state.wait = (struct wait){
        .call = &call,
        .is_over = should_wake,
        .arm_peers = arm_peers,
        .timeout_ns = timeout_from_ms(timeout),
        .bits = set_wake_bit(call.set),
        .signal_mask = sigmask,
        .kernel = state.kernel,
    };
    return (int)call_end(&call, wait_for_events(&state, events, maxevents));
}

int udpdk_epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout,
                      const sigset_t *sigmask)
{
    struct object *object = descriptor_find(epfd);
    int count = -EAGAIN;

    if (!object)
        return epoll_pwait(epfd, events, maxevents, timeout, sigmask);
    if (load_relaxed(&object->kind) != OBJECT_SET)
        return (int)public_result(-EINVAL);

    struct set *set = container_of(object, struct set, object);

    while (count == -EAGAIN && !set_has_udpdk_members(set))
        count = set_wait_directly(set, epfd, events, maxevents, &timeout, sigmask);
    return count != -EAGAIN ? (int)public_result(count)
                            : wait_for_both_halves(epfd, events, maxevents, timeout, sigmask);
}

int udpdk_epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    return udpdk_epoll_pwait(epfd, events, maxevents, timeout, NULL);
}
