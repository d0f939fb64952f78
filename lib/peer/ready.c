/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which rings have a datagram.
 *
 * A **hot** ring is polled in memory, by the threads that wait for its socket. A **cold** one has
 * asked for the doorbell, and costs nothing until that makes it hot. A thread makes its sockets'
 * rings cold before it sleeps, and so does a millisecond without traffic.
 */
#include "lib/peer/state.h"

#include <rte_pause.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

enum {
    POLLS_PER_CLOCK = 64,
    HOT_US = 1000,
    /* A stream: this many datagrams, over one a microsecond, to a thread that has no others. */
    STREAM_LENGTH = 32,
    STREAM_PAUSE_US = 1,
    /* A check that later datagrams have passed by this long has been lost. */
    FENCE_TIMEOUT_MS = 20,
};

/* A bit for each socket that has a hot ring, and one for each word that has ever had a bit. */
static _Atomic uint64_t hot_sockets[MAX_SOCKETS / 64];
static _Atomic uint64_t hot_words;
static int timer = -1;
static _Atomic bool timer_runs;

static void mark_socket(const struct socket *socket, bool is_hot)
{
    size_t index = (size_t)(socket - socket_in_slot(0));

    if (is_hot) {
        atomic_fetch_or(&hot_sockets[index / 64], UINT64_C(1) << index % 64);
        atomic_fetch_or(&hot_words, UINT64_C(1) << index / 64);
    } else {
        atomic_fetch_and(&hot_sockets[index / 64], ~(UINT64_C(1) << index % 64));
    }
}

static bool has_hot_ring(const struct socket *socket)
{
    size_t index = (size_t)(socket - socket_in_slot(0));

    return load_acquire(&hot_sockets[index / 64]) >> index % 64 & 1;
}

/* The first such socket after `previous`, or after NULL the first of all. */
static struct socket *next_hot_socket(const struct socket *previous)
{
    size_t index = previous ? (size_t)(previous - socket_in_slot(0)) + 1 : 0;

    for (; index < MAX_SOCKETS && load_relaxed(&hot_words) >> index / 64;
         index = (index | 63) + 1) {
        uint64_t bits = load_acquire(&hot_sockets[index / 64]) >> index % 64;

        if (bits)
            return socket_in_slot((unsigned)(index + (size_t)__builtin_ctzll(bits)));
    }
    return NULL;
}

void inflow_make_hot(struct inflow *flow)
{
    const struct socket *socket = load_relaxed(&flow->link.socket);
    struct inflows *in = inflows_of(socket);

    flow->idle_since = 0;
    if (flow->is_hot)
        return;
    if (TAILQ_EMPTY(&in->hot)) {
        TAILQ_INIT(&in->hot);
        mark_socket(socket, true);
    }
    TAILQ_INSERT_TAIL(&in->hot, flow, in_hot);
    flow->is_hot = true;
}

void inflow_make_cold(struct inflow *flow)
{
    const struct socket *socket = load_relaxed(&flow->link.socket);
    struct inflows *in = inflows_of(socket);

    if (!flow->is_hot)
        return;
    TAILQ_REMOVE(&in->hot, flow, in_hot);
    flow->is_hot = false;
    if (TAILQ_EMPTY(&in->hot))
        mark_socket(socket, false);
}

void inflow_announce(struct inflow *flow)
{
    flow->noticed = flow->reader.head;
    ksock_notify(load_relaxed(&flow->link.socket), EVENTS_READABLE);
}

static NOINLINE void count_drops(struct inflow *flow)
{
    const struct socket *socket = load_relaxed(&flow->link.socket);
    uint32_t drops = flow->reader.dropped - flow->dropped;

    flow->dropped = flow->reader.dropped;
    atomic_fetch_add(&socket->sock->rx_dropped, drops);
    atomic_fetch_add(&socket->engine->shared->peer_drops.when_full, drops);
}

void inflow_refresh(struct inflow *flow)
{
    if (peer_ring_refresh(&flow->reader))
        flow->idle_since = 0;
    if (unlikely(flow->reader.dropped != flow->dropped))
        count_drops(flow);
}

/* ---- Fences ---- */

int fences_start(void)
{
    atomic_store(&timer_runs, false);
    timer = descriptor_move_to_hiding(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
    return timer < 0 ? timer : watch_add(WATCH_TIMER, 0, timer, EPOLLIN | EPOLLET);
}

void fences_stop(void)
{
    descriptor_close_hidden(&timer);
}

static void start_timer(void)
{
    if (!atomic_exchange(&timer_runs, true))
        timerfd_settime(
            timer, 0, &(struct itimerspec){.it_value.tv_nsec = (long)FENCE_TIMEOUT_MS * NS_PER_MS},
            NULL);
}

void fences_expire(void)
{
    atomic_store(&timer_runs, false);
    for (struct socket *socket = NULL; (socket = next_hot_socket(socket)) != NULL;) {
        struct inflows *in = inflows_of(socket);
        struct inflow *flow;

        biased_lock(&in->lock);
        TAILQ_FOREACH(flow, &in->hot, in_hot)
        {
            if (flow->fence_deadline_ns > clock_monotonic_ns())
                start_timer();
            else if (flow->fence_deadline_ns)
                inflow_announce(flow);
        }
        biased_unlock(&in->lock);
    }
}

static bool is_lone(const struct inflow *flow)
{
    return (uint32_t)flow->reader.head - (uint32_t)flow->reader.tail ==
           peer_record_size(&(struct peer_record){.is_fence = true});
}

/* For a ring whose next record is a fence. A lost check may mean that the way is barred. */
static NOINLINE bool may_skip_fence(struct inflow *flow)
{
    struct socket *socket = load_relaxed(&flow->link.socket);

    if (flow->skips_fences)
        return true;
    inflow_refresh(flow);
    if (is_lone(flow))
        return false;
    if (!flow->fence_deadline_ns) {
        flow->fence_deadline_ns = clock_monotonic_ns() + (uint64_t)FENCE_TIMEOUT_MS * NS_PER_MS;
        start_timer();
    }
    if (clock_monotonic_ns() < flow->fence_deadline_ns || usual_has_datagram(socket) ||
        (ksock_exists(socket) && (ksock_ops(socket)->poll(socket) & POLLIN)))
        return false;
    flow->fence_deadline_ns = 0;
    inflow_end(flow);
    return flow->skips_fences = true;
}

/* ---- Polling ---- */

/*
 * Each look at the head takes its cache line from the writer, whose next send must fetch it back.
 * So a reader that has caught up with a stream lets a few datagrams gather.
 */
static void pace_stream(struct inflow *flow)
{
    struct stream *stream = &flow->stream;
    uint64_t taken = flow->received - stream->received;
    bool is_alone = peer_datagrams - stream->threads_datagrams == taken;
    uint64_t now = is_alone ? clock_now() : 0;
    bool is_fast = is_alone && within_us(now, stream->at, taken);

    *stream =
        (struct stream){now, flow->received, peer_datagrams, is_fast ? stream->length + taken : 0};
    while (stream->length >= STREAM_LENGTH && within_us(clock_now(), now, STREAM_PAUSE_US))
        rte_pause();
}

static bool has_datagram(struct inflow *flow)
{
    struct peer_record record;

    if (unlikely(!flow->reader.ring))
        return false;
    if (peer_ring_is_empty(&flow->reader)) {
        if (flow->received != flow->stream.received)
            pace_stream(flow);
        inflow_refresh(flow);
    }
    while (inflow_peek(flow, &record)) {
        if (likely(!record.is_fence))
            return true;
        if (!may_skip_fence(flow))
            break;
        peer_ring_consume(&flow->reader, &record);
    }
    return false;
}

/* For a ring without a datagram. Returns whether one has come meanwhile. */
static NOINLINE bool cool_down(struct inflow *flow)
{
    if (flow->reader.is_closed)
        inflow_end(flow);
    if (flow->link.fd < 0) {
        if ((peer_ring_is_empty(&flow->reader) || is_lone(flow)) &&
            !usual_has_datagram(load_relaxed(&flow->link.socket)))
            inflow_free(flow);
        return false;
    }
    peer_ring_arm(&flow->reader);
    inflow_refresh(flow);
    if (has_datagram(flow))
        return true;
    if (!flow->fence_deadline_ns)
        inflow_make_cold(flow);
    return false;
}

static NOINLINE bool is_idle(struct inflow *flow)
{
    uint64_t now = clock_now();

    flow->idle_since = flow->idle_since ? flow->idle_since : now;
    return !within_us(now, flow->idle_since, HOT_US);
}

/* The flow may be gone if this returns false. */
static bool poll_flow(struct inflow *flow)
{
    if (has_datagram(flow))
        return true;
    return unlikely(flow->link.fd < 0 ||
                    (++flow->empty_polls % POLLS_PER_CLOCK == 0 && is_idle(flow))) &&
           cool_down(flow);
}

struct inflow *inflows_next_ready(struct socket *socket)
{
    for (struct inflow *flow = TAILQ_FIRST(&inflows_of(socket)->hot), *next; flow; flow = next) {
        next = TAILQ_NEXT(flow, in_hot);
        if (poll_flow(flow))
            return flow;
    }
    return NULL;
}

FLATTEN bool inflows_are_readable(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);

    if (!has_hot_ring(socket))
        return false;
    biased_lock(&in->lock);

    bool is_readable = inflows_next_ready(socket) != NULL;

    biased_unlock(&in->lock);
    return is_readable;
}

/* Edge-triggered sets need an event for each datagram that comes, even behind an unread one. */
static void notice(struct socket *socket, bool arms)
{
    struct inflows *in = inflows_of(socket);

    biased_lock(&in->lock);
    for (struct inflow *flow = TAILQ_FIRST(&in->hot), *next; flow; flow = next) {
        next = TAILQ_NEXT(flow, in_hot);
        if (flow->reader.ring && arms)
            peer_ring_arm(&flow->reader);
        if (flow->reader.ring)
            inflow_refresh(flow);
        if ((arms ? has_datagram(flow) || cool_down(flow) : poll_flow(flow)) &&
            flow->noticed != flow->reader.head)
            inflow_announce(flow);
    }
    biased_unlock(&in->lock);
}

void inflows_arm(struct socket *socket)
{
    if (has_hot_ring(socket))
        notice(socket, true);
}

FLATTEN void inflows_poll_sets(uint32_t bit,
                               bool (*is_member)(struct socket *socket, const void *set),
                               const void *set)
{
    for (struct socket *socket = NULL; (socket = next_hot_socket(socket)) != NULL;)
        if ((load_relaxed(&socket->set_bits) & bit) && (!is_member || is_member(socket, set)))
            notice(socket, is_member != NULL);
}
