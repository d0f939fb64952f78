/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen: sends a stream of UDP datagrams, or measures one. */
#include "apps/pktgen/pktgen.h"

#include "apps/common/cli.h"
#include "apps/pktgen/lanes.h"

#include <errno.h>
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
    "      --zero-copy         borrow udpdk's buffers, --batch at a time, instead of copying\n"
    "      --threads N         send from N threads, up to 64, each with a socket, a core and\n"
    "                          the whole --rate\n"
    "      --tunnel KIND       send: gtpu, or vxlan for GTP-U in VXLAN, by default to their\n"
    "                          ports. recv: the same ports, and a report for each slice and lane\n"
    "      --slices N          with --tunnel, send for N slices, up to 64,\n"
    "      --users N           of N users each, up to 65536,\n"
    "      --services N        with N services each, up to 64 (default: 1 of each)\n"
    "      --work NS           recv: spend this long on each datagram\n"
    "      --idle N            keep N more sockets bound, and do not use them\n"
    "      --spin              poll with MSG_DONTWAIT instead of blocking\n"
    "      --kernel            use the kernel's sockets; needs no configuration\n"
    "      --json              print each line as JSON\n"
    "  -h, --help              print this\n"
    "      --version           print the version\n";

static const struct option options[] = {
    SESSION_LONG_OPTIONS,
    {"rate", required_argument, NULL, 'r'},
    {"duration", required_argument, NULL, 't'},
    {"batch", required_argument, NULL, OPTION_BATCH},
    {"threads", required_argument, NULL, OPTION_THREADS},
    {"idle", required_argument, NULL, OPTION_IDLE},
    {"zero-copy", no_argument, NULL, OPTION_ZERO_COPY},
    {"tunnel", required_argument, NULL, OPTION_TUNNEL},
    {"slices", required_argument, NULL, OPTION_SLICES},
    {"users", required_argument, NULL, OPTION_USERS},
    {"services", required_argument, NULL, OPTION_SERVICES},
    {"work", required_argument, NULL, OPTION_WORK},
    {0},
};

static void read_options(int argc, char **argv, struct session *session, struct settings *settings)
{
    int option;

    while ((option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "r:t:", options, NULL)) >= 0) {
        if (option == 'r')
            settings->rate = parse_count("--rate", optarg, 0, NS_PER_SECOND);
        else if (option == 't')
            settings->duration_ns = (uint64_t)(parse_seconds("--duration", optarg) * 1e9);
        else if (option == OPTION_BATCH)
            settings->batch = (unsigned)parse_count("--batch", optarg, 1, MAX_BATCH);
        else if (option == OPTION_THREADS)
            settings->threads = (unsigned)parse_count("--threads", optarg, 1, MAX_THREADS);
        else if (option == OPTION_IDLE)
            settings->idle_sockets = (unsigned)parse_count("--idle", optarg, 0, MAX_SOCKETS - 1);
        else if (option == OPTION_ZERO_COPY)
            settings->zero_copy = true;
        else if (option == OPTION_WORK)
            settings->work_ns = parse_count("--work", optarg, 0, NS_PER_SECOND);
        else if (!users_take_option(&settings->users, option))
            session_take_option(session, option, help);
    }
    if (settings->zero_copy && session->kernel)
        usage_error("--zero-copy needs udpdk, not --kernel");
    if (session->size)
        settings->size = parse_count("--size", session->size, 0, MAX_PAYLOAD);
    users_settle(&settings->users, session, &settings->size);
}

/* The threads' come first, since udpdk gives out its queues in turn. None is closed. */
static bool open_further_sockets(const struct session *session, struct settings *settings)
{
    settings->sockets[0] = session->fd;
    for (unsigned i = 1; i < settings->threads; i++) {
        settings->sockets[i] = session_open_another(session);
        if (settings->sockets[i] < 0) {
            complain("cannot open a socket for each thread: %s", strerror(errno));
            return false;
        }
    }
    return session_open_idle(session, settings->idle_sockets);
}

static bool run(const struct session *session, const struct settings *settings, bool sends)
{
    FILE *log = log_open(session->log_path);
    struct meter meter;

    if (sends && settings->users.has_trailer)
        send_probe(session);
    meter_start(&meter, log, session->json);

    bool ok = (sends ? send_streams : receive_streams)(session, settings, &meter);

    if (!sends && settings->users.tunnel)
        lanes_report(&meter);
    meter_finish(&meter);
    return outputs_close(log, session->log_path) && ok;
}

int main(int argc, char **argv)
{
    struct session session = {0};
    struct settings settings = {.size = DEFAULT_SIZE, .batch = 1};

    read_options(argc, argv, &session, &settings);

    bool sends = session_choose_side(&session, argc, argv, "send", "recv");

    if (settings.threads && !sends)
        usage_error("--threads is for -f send");
    if (settings.threads && settings.users.tunnel)
        usage_error("--tunnel sends from one thread");

    bool ok = session_open(&session) && open_further_sockets(&session, &settings) &&
              run(&session, &settings, sends);

    session_close(&session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
