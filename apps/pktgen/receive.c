/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen -f recv. */
#include "apps/pktgen/lanes.h"
#include "apps/pktgen/pktgen.h"

#include <stdlib.h>

enum { RECEIVE_BUFFER = 4 << 20 };

struct receiver {
    const struct session *session;
    const struct settings *settings;
    struct batch *batch;
    struct meter *meter;
    bool is_plain;    /* no tunnel, and no work */
    uint64_t packets; /* these two are of the present run */
    uint64_t bytes;
};

static __attribute__((noinline)) void take_slowly(const struct receiver *receiver,
                                                  const void *payload, size_t length)
{
    const struct settings *settings = receiver->settings;
    struct trailer trailer;
    bool has_trailer = settings->users.tunnel && trailer_read(&trailer, payload, length);
    uint64_t now = has_trailer || settings->work_ns ? read_clock_ns(CLOCK_REALTIME) : 0;

    if (has_trailer)
        lanes_count(&trailer, length, now);
    while (settings->work_ns && read_clock_ns(CLOCK_REALTIME) - now < settings->work_ns)
        continue;
    if (!settings->users.tunnel && length >= sizeof(struct stamp))
        meter_follow(receiver->meter, payload);
}

static inline void take(struct receiver *receiver, const void *payload, size_t length)
{
    receiver->packets++;
    receiver->bytes += length;
    if (!receiver->is_plain)
        take_slowly(receiver, payload, length);
    else if (length >= sizeof(struct stamp))
        meter_follow(receiver->meter, payload);
}

/* Each receives once, and is false if that fails. After Ctrl-C the kernel makes up empty ones. */

static bool receive_one(struct receiver *receiver)
{
    const struct session *session = receiver->session;
    char *payload = receiver->batch->payloads;
    ssize_t length = session->calls->recvfrom(session->fd, payload, MAX_PAYLOAD,
                                              session->receive_flags, NULL, NULL);

    if (length >= 0 && !interrupted)
        take(receiver, payload, (size_t)length);
    return length >= 0;
}

static bool receive_batch(struct receiver *receiver)
{
    const struct session *session = receiver->session;
    struct batch *batch = receiver->batch;
    int count = session->calls->recvmmsg(session->fd, batch->messages, receiver->settings->batch,
                                         session->receive_flags | MSG_WAITFORONE, NULL);

    for (int i = interrupted ? count : 0; i < count; i++)
        take(receiver, batch->parts[i].iov_base, batch->messages[i].msg_len);
    return count >= 0;
}

static bool receive_borrowed(struct receiver *receiver)
{
    const struct session *session = receiver->session;
    struct udpdk_buffer *buffers = receiver->batch->buffers;
    int count = udpdk_buffers_receive(session->fd, buffers, receiver->settings->batch,
                                      session->receive_flags);

    for (int i = 0; i < count; i++)
        take(receiver, buffers[i].data, buffers[i].length);
    return count >= 0 && udpdk_buffers_return(buffers, (unsigned)count) == 0;
}

static bool receive_some(struct receiver *receiver)
{
    if (receiver->settings->zero_copy)
        return receive_borrowed(receiver);
    return receiver->settings->batch > 1 ? receive_batch(receiver) : receive_one(receiver);
}

static bool receive_run(struct receiver *receiver, unsigned calls)
{
    bool ok = true;

    receiver->packets = receiver->bytes = 0;
    while (ok && calls-- > 0 && !interrupted)
        ok = receive_some(receiver);
    return ok;
}

bool receive_streams(const struct session *session, const struct settings *settings,
                     struct meter *meter)
{
    struct receiver receiver = {.session = session, .settings = settings, .meter = meter};
    int buffer = RECEIVE_BUFFER;

    receiver.is_plain = !settings->users.tunnel && !settings->work_ns;
    receiver.batch = batch_create(settings->batch, MAX_PAYLOAD, NULL);
    if (!receiver.batch)
        return false;
    session->calls->setsockopt(session->fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer));
    session_set_timeout(session, SO_RCVTIMEO, BLOCK_US);
    session_announce(session);

    struct pace pace = pace_start();
    bool healthy = true;

    while (healthy && time_remains(settings, meter->started_at, pace.now)) {
        uint64_t began_at = pace.now;
        bool is_whole = receive_run(&receiver, pace.calls);

        healthy = is_whole || failure_is_harmless("receive");
        pace = pace_next(pace);
        meter_tick(meter, pace.now);
        /* The wait that has cut a run short came after its datagrams. */
        meter_count(meter, receiver.packets, receiver.bytes, is_whole ? pace.now : began_at);
    }
    free(receiver.batch);
    return healthy;
}
