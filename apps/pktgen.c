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
};

struct settings {
    uint64_t rate;
    uint64_t duration_ns; /* zero: no end */
    size_t size;
};

static char payload[MAX_PAYLOAD];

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
                        struct meter *meter)
{
    struct stamp stamp = {.stream = (uint32_t)now_ns()};

    session_set_timeout(session, SO_SNDTIMEO, BLOCK_US);
    for (uint64_t now; time_remains(meter, settings, now = coarse_now_ns());) {
        meter_tick(meter, now);
        if (settings->rate && !is_due(meter, settings))
            continue;
        stamp.number = htobe64(meter->total.packets);
        memcpy(payload, &stamp, sizeof(stamp));
        if (session->calls->sendto(session->fd, payload, settings->size, 0,
                                   (const struct sockaddr *)&session->peer,
                                   sizeof(session->peer)) >= 0)
            meter_count(meter, settings->size, now);
        else if (!failure_is_harmless("send"))
            return false;
    }
    return true;
}

static bool receive_stream(const struct session *session, const struct settings *settings,
                           struct meter *meter)
{
    int buffer = RECEIVE_BUFFER;

    session->calls->setsockopt(session->fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof(buffer));
    session_set_timeout(session, SO_RCVTIMEO, BLOCK_US);
    session_announce(session);
    for (;;) {
        ssize_t length = session->calls->recvfrom(session->fd, payload, sizeof(payload),
                                                  session->receive_flags, NULL, NULL);
        uint64_t now = coarse_now_ns();
        struct stamp stamp;

        if (length < 0 && !failure_is_harmless("receive"))
            return false;
        meter_tick(meter, now);
        if (!time_remains(meter, settings, now))
            return true;
        if (length >= 0)
            meter_count(meter, (size_t)length, now);
        if (length >= (ssize_t)sizeof(stamp))
            meter_follow(meter, memcpy(&stamp, payload, sizeof(stamp)));
    }
}

static void read_options(int argc, char **argv, struct session *session, struct settings *settings)
{
    static const struct option options[] = {
        SESSION_LONG_OPTIONS,
        {"rate", required_argument, NULL, 'r'},
        {"duration", required_argument, NULL, 't'},
        {0},
    };
    int option;

    while ((option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "r:t:", options, NULL)) >= 0) {
        if (option == 'r')
            settings->rate = parse_count("--rate", optarg, 0, NS_PER_SECOND);
        else if (option == 't')
            settings->duration_ns = (uint64_t)(parse_seconds("--duration", optarg) * 1e9);
        else
            session_take_option(session, option, help);
    }
    if (session->size)
        settings->size = parse_count("--size", session->size, 0, MAX_PAYLOAD);
}

static bool run(const struct session *session, const struct settings *settings, bool sends)
{
    FILE *log = log_open(session->log_path);
    struct meter meter;

    meter_start(&meter, log, session->json);

    bool ok =
        sends ? send_stream(session, settings, &meter) : receive_stream(session, settings, &meter);

    meter_finish(&meter);
    return outputs_close(log, session->log_path) && ok;
}

int main(int argc, char **argv)
{
    struct session session = {0};
    struct settings settings = {.size = DEFAULT_SIZE};

    read_options(argc, argv, &session, &settings);

    bool sends = session_choose_side(&session, argc, argv, "send", "recv");
    bool ok = session_open(&session) && run(&session, &settings, sends);

    session_close(&session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
