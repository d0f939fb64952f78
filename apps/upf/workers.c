/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/workers.h"

#include "apps/common/cli.h"
#include "apps/common/interrupt.h"
#include "apps/common/timing.h"
#include "apps/upf/scaling.h"
#include "apps/upf/tun.h"

#include <pthread.h>
#include <stdalign.h>
#include <sys/ioctl.h>

enum { SAMPLE_MS = 1, IDLE_MS = 100, DRAIN_NS = NS_PER_MS };

struct worker {
    alignas(64) struct forwarder forwarder;
    struct pollfd
        sockets[FAMILIES + MAX_POOLS + 1]; /* N3's, the pools' or the tun, and room for N4's */
    unsigned n3_count;
    unsigned socket_count;
    _Atomic uint64_t packets;
    _Atomic bool must_end;
    pthread_t thread;
};

static struct worker workers[MAX_WORKERS];
static unsigned worker_count;
static unsigned most_so_far;
static unsigned most_allowed;
static int tun = -1;

/* Workers take it once a burst. N4 must not wait behind a flood. */
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void close_sockets(struct worker *worker)
{
    while (worker->socket_count > 0)
        udpdk_close(worker->sockets[--worker->socket_count].fd);
}

static bool add_socket(struct worker *worker, int fd, struct outbox *outbox)
{
    if (fd >= 0)
        worker->sockets[worker->socket_count++] = (struct pollfd){outbox->fd = fd, POLLIN, 0};
    return fd >= 0;
}

static bool open_sockets(struct worker *worker)
{
    const struct settings *settings = worker->forwarder.context.settings;
    struct outbox *outboxes = worker->forwarder.outboxes;
    bool is_steered = most_allowed > 1;
    bool ok = true;

    for (unsigned i = 0; i < OUTBOXES; i++)
        outboxes[i].fd = -1;
    for (unsigned i = 0; ok && i < FAMILIES; i++)
        if (ip_addr_is_set(settings->n3[i]))
            ok = add_socket(
                worker,
                open_udp(settings->n3[i], UDPDK_GTPU_PORT, (struct socket_plan){NULL, is_steered}),
                &outboxes[TO_N3 + i]);
    worker->n3_count = worker->socket_count;
    for (const struct pool *pool = settings->pools;
         ok && tun < 0 && pool < settings->pools + settings->pool_count; pool++)
        ok = add_socket(worker,
                        open_prefix(&pool->prefix, (struct socket_plan){settings->n6, is_steered}),
                        &outboxes[TO_N6 + (pool->prefix.family == AF_INET6)]);
    return ok;
}

/* False after complaining. */
static bool step(struct worker *worker, unsigned polled, int timeout_ms)
{
    struct udpdk_buffer buffers[BURST];
    bool reads_tun = worker == workers && tun >= 0;
    bool has_segments = reads_tun && tun_has_segments();

    if (udpdk_poll(worker->sockets, polled, has_segments ? 0 : timeout_ms) < 0)
        return failure_is_harmless("wait for packets");
    if (has_segments)
        worker->sockets[worker->socket_count].revents = POLLIN;
    for (unsigned i = 0; i < worker->socket_count + reads_tun; i++) {
        int count = !worker->sockets[i].revents ? 0
                    : i == worker->socket_count
                        ? tun_receive(tun, buffers)
                        : udpdk_buffers_receive(worker->sockets[i].fd, buffers, BURST, 0);

        if (count < 0 &&
            !failure_is_harmless(i == worker->socket_count ? "read the tun device" : "receive"))
            return false;
        if (count <= 0)
            continue;
        pthread_rwlock_rdlock(&table_lock);
        forward_burst(&worker->forwarder, buffers, (unsigned)count, i < worker->n3_count);
        pthread_rwlock_unlock(&table_lock);
        atomic_fetch_add_explicit(&worker->packets, (unsigned)count, memory_order_relaxed);
    }
    return true;
}

/* An error that ends a worker is the instance's, so the main thread gets it too. */
static void *work(void *self)
{
    struct worker *worker = self;

    while (!worker->must_end && step(worker, worker->socket_count, IDLE_MS))
        continue;
    return NULL;
}

bool workers_start(const struct settings *settings, struct table *table)
{
    if (settings->tun[0] && (tun = tun_open(settings)) < 0)
        return false;
    most_allowed = settings->workers;
    for (unsigned i = 0; i < most_allowed; i++) {
        workers[i].forwarder.context = (struct context){.settings = settings, .table = table};
        workers[i].forwarder.tun = tun;
    }
    most_so_far = worker_count = 1;
    return open_sockets(&workers[0]);
}

static void grow(void)
{
    struct worker *worker = &workers[worker_count];

    worker->must_end = false;
    if (open_sockets(worker) && pthread_create(&worker->thread, NULL, work, worker) == 0) {
        most_so_far += ++worker_count > most_so_far;
        return;
    }
    close_sockets(worker);
    complain("cannot start another worker; staying with %u", most_allowed = worker_count);
}

void workers_stop(void)
{
    for (unsigned i = 1; i < worker_count; i++)
        workers[i].must_end = true;
    for (; worker_count > 1; worker_count--)
        pthread_join(workers[worker_count - 1].thread, NULL);
    for (unsigned i = 0; i < most_so_far; i++)
        close_sockets(&workers[i]);
    if (tun >= 0)
        tun_close(tun);
}

struct forwarder *workers_first(void)
{
    return &workers[0].forwarder;
}

int workers_step(int fd, int timeout_ms)
{
    struct pollfd *further = &workers[0].sockets[workers[0].socket_count];

    if (tun >= 0)
        *further++ = (struct pollfd){tun, POLLIN, 0};
    *further = (struct pollfd){fd, POLLIN, 0};
    if (!step(&workers[0], (unsigned)(further - workers[0].sockets) + 1,
              worker_count > 1 && timeout_ms > SAMPLE_MS ? SAMPLE_MS : timeout_ms))
        return -1;
    return further->revents != 0;
}

static struct load measure(uint64_t now_ns)
{
    struct load load = {.now_ns = now_ns};

    for (const struct worker *worker = workers; worker < workers + most_so_far; worker++) {
        load.packets += worker->packets;
        for (unsigned i = 0; i < worker->socket_count; i++) {
            uint32_t queue = socket_figure(worker->sockets[i].fd, SK_MEMINFO_RMEM_ALLOC);

            if (queue > load.longest_queue)
                load.longest_queue = queue;
        }
    }
    return load;
}

void workers_follow_load(uint64_t now_ns)
{
    static struct scaling scaling;
    static uint64_t sampled_at;
    struct worker *last = &workers[worker_count - 1];

    if (last->must_end && pthread_tryjoin_np(last->thread, NULL) == 0) {
        close_sockets(last);
        worker_count--;
    }
    if (most_allowed == 1 || last->must_end ||
        now_ns - sampled_at < (uint64_t)SAMPLE_MS * NS_PER_MS)
        return;
    sampled_at = now_ns;

    unsigned wanted = scaling_decide(&scaling, measure(now_ns), worker_count, most_allowed);

    if (wanted > worker_count)
        grow();
    else if (wanted < worker_count)
        last->must_end = true;
}

void workers_pause(void)
{
    pthread_rwlock_wrlock(&table_lock);
}

void workers_resume(void)
{
    pthread_rwlock_unlock(&table_lock);
}

void workers_drain(void)
{
    uint64_t deadline = now_ns() + DRAIN_NS;
    int queued;

    for (unsigned i = 0; worker_count > 1 && i < worker_count; i++)
        for (unsigned j = 0; j < workers[i].n3_count; j++)
            while (udpdk_ioctl(workers[i].sockets[j].fd, TIOCOUTQ, &queued) == 0 && queued > 0 &&
                   now_ns() < deadline)
                sched_yield();
}

struct workers_summary workers_summarise(void)
{
    struct workers_summary summary = {.count = worker_count, .most = most_so_far};

    for (unsigned i = 0; i < most_so_far; i++) {
        for (enum counter which = 0; which < COUNTER_COUNT; which++) {
            const struct clue *clue = &workers[i].forwarder.clues[which];

            summary.counters[which] += counter_read(&workers[i].forwarder.counters, which);
            if (clue->at > (summary.clues[which] ? summary.clues[which]->at : 0))
                summary.clues[which] = clue;
        }
    }
    return summary;
}
