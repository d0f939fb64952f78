/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen -f send: its threads. The first is the program's own, and prints for all. */
#include "apps/common/cli.h"
#include "apps/pktgen/sender.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { DISCARD_PORT = 9 };

static struct sender senders[MAX_THREADS];
static atomic_bool has_failed;

/* False once it must end. */
static bool advance(struct sender *sender)
{
    if (has_failed || !time_remains(sender->settings, sender->started_at, sender->pace.now))
        return false;
    if (!sender_step(sender))
        has_failed = true;
    return true;
}

static void *run_thread(void *sender)
{
    while (advance(sender))
        ;
    return NULL;
}

/* The index-th of the allowed cores, counting round and round. */
static cpu_set_t core_for(const cpu_set_t *allowed, unsigned index)
{
    unsigned before = index % (unsigned)CPU_COUNT(allowed);
    cpu_set_t one;
    int core = 0;

    while (!CPU_ISSET(core, allowed) || before-- > 0)
        core++;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    return one;
}

/* Returns how many run, the caller included. Each inherits the core that the caller then has. */
static unsigned start_threads(unsigned count)
{
    cpu_set_t allowed;
    int error = pthread_getaffinity_np(pthread_self(), sizeof(allowed), &allowed);
    unsigned running = 1;

    for (unsigned i = 1; i <= count && error == 0; i++) {
        cpu_set_t core = core_for(&allowed, i % count);

        error = pthread_setaffinity_np(pthread_self(), sizeof(core), &core);
        if (error == 0 && i < count) {
            error = pthread_create(&senders[i].thread, NULL, run_thread, &senders[i]);
            running += error == 0;
        }
    }
    if (error != 0) {
        complain("cannot start a pinned thread: %s", strerror(error));
        has_failed = true;
    }
    return running;
}

static uint64_t sent_by(unsigned first, unsigned end)
{
    uint64_t packets = 0;

    for (unsigned i = first; i < end; i++)
        packets += atomic_load_explicit(&senders[i].packets, memory_order_relaxed);
    return packets;
}

static void count_up_to(struct meter *meter, uint64_t total, uint64_t now)
{
    uint64_t packets = total - meter->total.packets;

    meter_count(meter, packets, packets * senders->settings->size, now);
}

static void run_all(const struct settings *settings, struct meter *meter)
{
    unsigned running = settings->threads ? start_threads(settings->threads) : 1;
    uint64_t by_others = 0;

    for (uint64_t before = senders->pace.now; advance(senders); before = senders->pace.now) {
        /* Only as the clock moves, since each look costs the others a cache miss. */
        if (senders->pace.now != before)
            by_others = sent_by(1, running);
        meter_tick(meter, senders->pace.now);
        count_up_to(meter, sent_by(0, 1) + by_others, senders->pace.now);
    }
    for (unsigned i = 1; i < running; i++)
        pthread_join(senders[i].thread, NULL);
    count_up_to(meter, sent_by(0, running), coarse_now_ns());
}

static bool prepare(unsigned index, const struct session *session, const struct settings *settings,
                    uint64_t started_at)
{
    struct sender *sender = &senders[index];

    sender->session = *session;
    sender->session.fd = settings->sockets[index];
    sender->settings = settings;
    sender->stream = (uint32_t)started_at + index;
    sender->started_at = started_at;
    sender->pace = pace_start();
    session_set_timeout(&sender->session, SO_SNDTIMEO, BLOCK_US);
    sender->batch = batch_create(settings->batch, settings->size, &sender->session.peer);
    return sender->batch != NULL;
}

void send_probe(const struct session *session)
{
    const uint64_t settle_ns = NS_PER_SECOND / 10;
    struct sockaddr_in discard = session->peer;

    discard.sin_port = htons(DISCARD_PORT);
    session->calls->sendto(session->fd, "", 0, MSG_DONTWAIT, (const struct sockaddr *)&discard,
                           sizeof(discard));
    sleep_ns(settle_ns);
}

bool send_streams(const struct session *session, const struct settings *settings,
                  struct meter *meter)
{
    unsigned count = settings->threads ? settings->threads : 1;
    bool ok = true;

    for (unsigned i = 0; ok && i < count; i++)
        ok = prepare(i, session, settings, meter->started_at);
    if (ok)
        run_all(settings, meter);
    for (unsigned i = 0; i < count; i++)
        free(senders[i].batch);
    return ok && !has_failed;
}
