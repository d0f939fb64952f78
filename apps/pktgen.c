/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen: sends a stream of UDP datagrams, or measures one. */
#include "apps/common/cli.h"
#include "apps/common/session.h"
#include "apps/common/timing.h"
#include "apps/pktgen_meter.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: udpdk-pktgen -c FILE -f recv [OPTION]...\n"
    "       udpdk-pktgen -c FILE -f send --peer ADDRESS[:PORT] [OPTION]...\n"
    "Sends a stream of UDP datagrams, or measures one. Prints a line a second; Gbit/s\n"
    "counts payload. recv sees loss and reordering in datagrams of 12 bytes or more.\n"
    "\n"
    "  -c, --config FILE       udpdk's configuration (default: $UDPDK_CONFIG)\n"
    "  -f, --function SIDE     send or recv\n"
    "  -p, --peer ADDR[:PORT]  where to send (default port: 10001)\n"
    "  -b, --bind [ADDR:]PORT  the local address (default: port 10001 for recv, any for send)\n"
    "  -s, --size BYTES        payload, 0 to 65507 (default: 18, a 64-byte frame)\n"
    "  -r, --rate PPS          datagrams a second (default: 0, as fast as they go)\n"
    "  -t, --duration SECONDS  how long to run (default: until Ctrl-C)\n"
    "  -l, --log FILE          write the lines there too\n"
    "      --batch N           datagrams for each sendmmsg or recvmmsg, up to 256 (default: 1,\n"
    "                          with sendto and recvfrom)\n"
    "      --spin              poll with MSG_DONTWAIT instead of blocking\n"
    "      --kernel            use the kernel's sockets; needs no configuration\n"
    "      --json              print each line as JSON\n"
    "  -h, --help              print this\n";

enum {
    /* The longest that any call blocks, so that the lines come on time. */
    BLOCK_US = 20000,
    /* A sleep is no more exact than this; the rest of a gap is spun. */
    SLEEP_ERROR_NS = 200000,
    RECEIVE_BUFFER = 4 << 20,
    MAX_BATCH = 256,
    CACHE_LINE = 64,
};

struct settings {
    uint64_t rate;
    uint64_t duration_ns; /* zero: no end */
    size_t size;
    unsigned batch;
};

struct batch {
    struct mmsghdr messages[MAX_BATCH];
    struct iovec parts[MAX_BATCH];
    char payloads[];
};

static struct batch *batch_create(const struct settings *settings, size_t size,
                                  const struct sockaddr_in *peer)
{
    /* At a power of two apart, the payloads would compete for the same lines of the cache. */
    size_t stride = size < sizeof(struct stamp) ? sizeof(struct stamp) : size + CACHE_LINE;
    struct batch *batch = calloc(1, sizeof(*batch) + settings->batch * stride);

    for (unsigned i = 0; batch && i < settings->batch; i++) {
        batch->parts[i] = (struct iovec){batch->payloads + i * stride, size};
        batch->messages[i].msg_hdr = (struct msghdr){.msg_name = (void *)peer,
                                                     .msg_namelen = peer ? sizeof(*peer) : 0,
                                                     .msg_iov = &batch->parts[i],
                                                     .msg_iovlen = 1};
    }
    if (!batch)
        complain("out of memory");
    return batch;
}

/* These two return how many, or -1. */

static int send_some(const struct session *session, struct batch *batch, unsigned count)
{
    if (count > 1)
        return session->calls->sendmmsg(session->fd, batch->messages, count, 0);
    return session->calls->sendto(session->fd, batch->payloads, batch->parts[0].iov_len, 0,
                                  (const struct sockaddr *)&session->peer,
                                  sizeof(session->peer)) < 0
               ? -1
               : 1;
}

static int receive_some(const struct session *session, struct batch *batch, unsigned count)
{
    if (count > 1)
        return session->calls->recvmmsg(session->fd, batch->messages, count,
                                        session->receive_flags | MSG_WAITFORONE, NULL);

    ssize_t length = session_receive(session, batch->payloads, MAX_PAYLOAD, NULL, 0);

    batch->messages[0].msg_len = (unsigned)length;
    return length < 0 ? -1 : 1;
}

static bool time_remains(const struct meter *meter, const struct settings *settings, uint64_t now)
{
    return !interrupted &&
           (settings->duration_ns == 0 || now < meter->started_at + settings->duration_ns);
}

/* Whether the next datagram's time has come. If it is far off, sleeps for a part of the way. */
static bool is_due(const struct meter *meter, const struct settings *settings)
{
    const uint64_t longest_sleep = (uint64_t)BLOCK_US * 1000;
    uint64_t sent = meter->total.packets;
    uint64_t offset = sent / settings->rate * NS_PER_SECOND +
                      sent % settings->rate * NS_PER_SECOND / settings->rate;
    uint64_t due = meter->started_at + offset;
    uint64_t now = now_ns();

    if (due > now + SLEEP_ERROR_NS)
        sleep_ns(due - now > longest_sleep ? longest_sleep / 2 : due - now - SLEEP_ERROR_NS);
    return now >= due && (settings->duration_ns == 0 || offset < settings->duration_ns);
}

static bool send_stream(const struct session *session, const struct settings *settings,
                        struct batch *batch, struct meter *meter)
{
    struct stamp stamp = {.stream = (uint32_t)now_ns()};

    session_set_timeout(session, SO_SNDTIMEO, BLOCK_US);
    for (uint64_t now; time_remains(meter, settings, now = coarse_now_ns());) {
        meter_tick(meter, now);
        if (settings->rate && !is_due(meter, settings))
            continue;
        for (unsigned i = 0; i < settings->batch; i++) {
            stamp.number = htobe64(meter->total.packets + i);
            memcpy(batch->parts[i].iov_base, &stamp, sizeof(stamp));
        }

        int sent = send_some(session, batch, settings->batch);

        if (sent < 0 && !failure_is_harmless("send"))
            return false;
        for (int i = 0; i < sent; i++)
            meter_count(meter, settings->size, now);
    }
    return true;
}

static bool receive_stream(const struct session *session, const struct settings *settings,
                           struct batch *batch, struct meter *meter)
{
    int buffer = RECEIVE_BUFFER;

    session->calls->setsockopt(session->fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer));
    session_set_timeout(session, SO_RCVTIMEO, BLOCK_US);
    session_announce(session);
    for (;;) {
        int count = receive_some(session, batch, settings->batch);
        uint64_t now = coarse_now_ns();
        struct stamp stamp;

        if (count < 0 && !failure_is_harmless("receive"))
            return false;
        meter_tick(meter, now);
        if (!time_remains(meter, settings, now))
            return true;
        for (int i = 0; i < count; i++) {
            meter_count(meter, batch->messages[i].msg_len, now);
            if (batch->messages[i].msg_len >= sizeof(stamp))
                meter_follow(meter, memcpy(&stamp, batch->parts[i].iov_base, sizeof(stamp)));
        }
    }
}

static void read_options(int argc, char **argv, struct session *session, struct settings *settings)
{
    static const struct option options[] = {
        SESSION_LONG_OPTIONS,
        {"rate", required_argument, NULL, 'r'},
        {"duration", required_argument, NULL, 't'},
        {"batch", required_argument, NULL, OPTION_BATCH},
        {0},
    };
    int option;

    while ((option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "r:t:", options, NULL)) >= 0) {
        if (option == 'r')
            settings->rate = parse_count("--rate", optarg, 0, NS_PER_SECOND);
        else if (option == 't')
            settings->duration_ns = (uint64_t)(parse_seconds("--duration", optarg) * 1e9);
        else if (option == OPTION_BATCH)
            settings->batch = (unsigned)parse_count("--batch", optarg, 1, MAX_BATCH);
        else
            session_take_option(session, option, help);
    }
    if (session->size)
        settings->size = parse_count("--size", session->size, 0, MAX_PAYLOAD);
}

static bool run(const struct session *session, const struct settings *settings, bool sends)
{
    FILE *log = log_open(session->log_path);
    struct batch *batch = sends ? batch_create(settings, settings->size, &session->peer)
                                : batch_create(settings, MAX_PAYLOAD, NULL);
    struct meter meter;

    meter_start(&meter, log, session->json);

    bool ok = batch && (sends ? send_stream : receive_stream)(session, settings, batch, &meter);

    free(batch);
    meter_finish(&meter);
    return outputs_close(log, session->log_path) && ok;
}

int main(int argc, char **argv)
{
    struct session session = {0};
    struct settings settings = {.size = DEFAULT_SIZE, .batch = 1};

    read_options(argc, argv, &session, &settings);

    bool sends = session_choose_side(&session, argc, argv, "send", "recv");
    bool ok = session_open(&session) && run(&session, &settings, sends);

    session_close(&session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
