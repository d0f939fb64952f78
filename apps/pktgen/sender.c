/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pktgen/sender.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

/* A sleep is no more exact than this; the rest of a gap is spun. */
enum { SLEEP_ERROR_NS = 200000 };

/* `now_ns` is the time of day, for a tunnel's. */
static inline void write_stamp(const struct sender *sender, void *payload, uint64_t number,
                               uint64_t now_ns)
{
    if (sender->settings->users.tunnel)
        users_write(&sender->settings->users, payload, sender->stream, number, now_ns);
    else
        memcpy(payload, &(struct stamp){sender->stream, htobe64(number)}, sizeof(struct stamp));
}

static uint64_t time_for_stamps(const struct sender *sender)
{
    return sender->settings->users.has_trailer ? read_clock_ns(CLOCK_REALTIME) : 0;
}

/* Each sends once, with datagrams numbered from `number`, and returns how many went, or -1. */

static int send_one(const struct sender *sender, uint64_t number)
{
    const struct session *session = &sender->session;
    char *payload = sender->batch->payloads;

    write_stamp(sender, payload, number, time_for_stamps(sender));

    ssize_t length =
        session->calls->sendto(session->fd, payload, sender->settings->size, 0,
                               (const struct sockaddr *)&session->peer, sizeof(session->peer));

    return length < 0 ? -1 : 1;
}

static int send_batch(const struct sender *sender, uint64_t number)
{
    struct batch *batch = sender->batch;
    unsigned count = sender->settings->batch;
    uint64_t now = time_for_stamps(sender);

    for (unsigned i = 0; i < count; i++)
        write_stamp(sender, batch->parts[i].iov_base, number + i, now);
    return sender->session.calls->sendmmsg(sender->session.fd, batch->messages, count, 0);
}

static int send_borrowed(const struct sender *sender, uint64_t number)
{
    const struct sockaddr_in peer = sender->session.peer;
    const uint64_t now = time_for_stamps(sender);
    const size_t size = sender->settings->size;
    struct udpdk_buffer *buffers = sender->batch->buffers;
    int count = udpdk_buffers_get(buffers, sender->settings->batch, size);

    if (count < 0)
        return errno == ENOBUFS ? 0 : -1;
    for (int i = 0; i < count; i++) {
        buffers[i].address.v4 = peer;
        memset(buffers[i].data, 0, size); /* it still holds an earlier datagram */
        if (size >= sizeof(struct stamp))
            write_stamp(sender, buffers[i].data, number + (unsigned)i, now);
    }

    int sent = udpdk_buffers_send(sender->session.fd, buffers, (unsigned)count, 0);

    if (sent < count) {
        int error = errno;
        int gone = sent > 0 ? sent : 0;

        udpdk_buffers_return(buffers + gone, (unsigned)(count - gone));
        errno = error;
    }
    return sent;
}

static int send_some(const struct sender *sender, uint64_t number)
{
    if (sender->settings->zero_copy)
        return send_borrowed(sender, number);
    return sender->settings->batch > 1 ? send_batch(sender, number) : send_one(sender, number);
}

/* Whether this datagram's time has come. If it is far off, sleeps for a part of the way. */
static bool is_due(const struct sender *sender, uint64_t number)
{
    const uint64_t longest_sleep = (uint64_t)BLOCK_US * 1000;
    const struct settings *settings = sender->settings;
    uint64_t offset = number / settings->rate * NS_PER_SECOND +
                      number % settings->rate * NS_PER_SECOND / settings->rate;
    uint64_t due = sender->started_at + offset;
    uint64_t now = now_ns();

    if (due > now + SLEEP_ERROR_NS)
        sleep_ns(due - now > longest_sleep ? longest_sleep / 2 : due - now - SLEEP_ERROR_NS);
    return now >= due && (settings->duration_ns == 0 || offset < settings->duration_ns);
}

bool sender_step(struct sender *sender)
{
    const struct settings *settings = sender->settings;
    uint64_t number = atomic_load_explicit(&sender->packets, memory_order_relaxed);
    unsigned calls = settings->rate ? is_due(sender, number) : sender->pace.calls;
    int sent = 0;

    while (sent >= 0 && calls-- > 0) {
        sent = send_some(sender, number);
        number += sent > 0 ? (unsigned)sent : 0;
    }

    bool healthy = sent >= 0 || failure_is_harmless("send");

    atomic_store_explicit(&sender->packets, number, memory_order_relaxed);
    sender->pace = pace_next(sender->pace);
    return healthy;
}
