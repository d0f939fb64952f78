/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pingpong: measures UDP round trips. */
#include "apps/common/cli.h"
#include "apps/common/session.h"
#include "apps/common/timing.h"
#include "apps/pingpong/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: udpdk-pingpong -c FILE -f pong [OPTION]...\n"
    "       udpdk-pingpong -c FILE -f ping --peer ADDRESS[:PORT] [OPTION]...\n"
    "Measures UDP round trips. pong echoes what it gets, until Ctrl-C.\n"
    "\n"
    "  -c, --config FILE       udpdk's configuration (default: $UDPDK_CONFIG)\n"
    "  -f, --function SIDE     ping or pong\n"
    "  -p, --peer ADDR[:PORT]  where pong is (default port: 10001)\n"
    "  -b, --bind [ADDR:]PORT  the local address (default: port 10001 for pong, any for ping)\n"
    "  -s, --size BYTES        payload, 8 to 65507 (default: 18, a 64-byte frame)\n"
    "  -n, --count N           pings to measure (default: until Ctrl-C)\n"
    "  -d, --delay US          pause between a reply and the next ping (default: 0)\n"
    "  -t, --timeout MS        after which a ping is lost (default: 1000)\n"
    "  -w, --warmup N          pings to send first and not to count (default: 0)\n"
    "  -l, --log FILE          write each round trip there, in nanoseconds, one a line\n"
    "      --epoll N           wait in epoll_wait, on a set of N sockets of which one is used\n"
    "      --spin              poll with MSG_DONTWAIT instead of blocking\n"
    "      --kernel            use the kernel's sockets; needs no configuration\n"
    "      --json              print the result as JSON\n"
    "  -h, --help              print this\n"
    "      --version           print the version\n";

struct settings {
    uint64_t count; /* zero: no end */
    uint64_t warmup;
    uint64_t delay_ns;
    uint64_t timeout_ns;
    size_t size;
    unsigned set_size; /* zero: no epoll */
};

enum { REMEMBERED = 4096 }; /* pings, whose replies can still count as late */

enum outcome { OUTCOME_REPLY, OUTCOME_LOST, OUTCOME_INTERRUPTED, OUTCOME_FAILED };

/* A ping starts with its number. Numbers begin at the time, so no earlier run's reply matches. */
struct pinger {
    const struct session *session;
    const struct settings *settings;
    uint64_t number;
    uint64_t first_counted;
    bool unanswered[REMEMBERED];
    struct ping_results *results;
};

static char outgoing[MAX_PAYLOAD];
static char incoming[MAX_PAYLOAD + 1];

/* A repeated reply is not a late one. */
static void note_if_late(struct pinger *pinger, uint64_t number)
{
    if (pinger->number - number < REMEMBERED && pinger->unanswered[number % REMEMBERED]) {
        pinger->unanswered[number % REMEMBERED] = false;
        pinger->results->late++;
    }
}

static enum outcome await_reply(struct pinger *pinger, uint64_t sent_at, uint64_t *round_trip)
{
    const struct session *session = pinger->session;
    int timeout_ms = (int)(pinger->settings->timeout_ns / 1000000);

    while (!interrupted) {
        ssize_t length = session_receive(session, incoming, sizeof(incoming), NULL, timeout_ms);
        uint64_t elapsed = now_ns() - sent_at;
        bool in_time = elapsed <= pinger->settings->timeout_ns;
        uint64_t number;

        if (length < 0 && !failure_is_harmless("receive"))
            return OUTCOME_FAILED;
        memcpy(&number, incoming, sizeof(number));
        if (length == (ssize_t)pinger->settings->size) {
            if (number == pinger->number && in_time) {
                pinger->unanswered[number % REMEMBERED] = false;
                *round_trip = elapsed;
                return OUTCOME_REPLY;
            }
            note_if_late(pinger, number);
        }
        if (!in_time)
            return OUTCOME_LOST;
    }
    return OUTCOME_INTERRUPTED;
}

static enum outcome ping_once(struct pinger *pinger, uint64_t *round_trip)
{
    const struct session *session = pinger->session;

    memcpy(outgoing, &pinger->number, sizeof(pinger->number));
    pinger->unanswered[pinger->number % REMEMBERED] = pinger->number >= pinger->first_counted;

    uint64_t sent_at = now_ns();

    if (session->calls->sendto(session->fd, outgoing, pinger->settings->size, 0,
                               (const struct sockaddr *)&session->peer, sizeof(session->peer)) >= 0)
        return await_reply(pinger, sent_at, round_trip);
    if (!failure_is_harmless("send"))
        return OUTCOME_FAILED;
    return interrupted ? OUTCOME_INTERRUPTED : OUTCOME_LOST;
}

static void record(struct ping_results *results, enum outcome outcome, uint64_t round_trip,
                   FILE *log)
{
    results->lost += outcome == OUTCOME_LOST;
    if (outcome != OUTCOME_REPLY)
        return;
    histogram_add(&results->round_trips, round_trip);
    if (log)
        fprintf(log, "%" PRIu64 "\n", round_trip);
}

static bool ping(const struct session *session, const struct settings *settings, FILE *log)
{
    static struct ping_results results; /* too large for the stack */
    struct pinger pinger = {.session = session, .settings = settings, .results = &results};
    enum outcome outcome = OUTCOME_REPLY;

    pinger.number = read_clock_ns(CLOCK_REALTIME);
    pinger.first_counted = pinger.number + settings->warmup;

    uint64_t end = settings->count ? pinger.first_counted + settings->count : UINT64_MAX;

    session_set_timeout(session, SO_RCVTIMEO, settings->timeout_ns / 1000);
    session_set_timeout(session, SO_SNDTIMEO, settings->timeout_ns / 1000);
    while (pinger.number < end && !interrupted && outcome != OUTCOME_FAILED) {
        uint64_t round_trip = 0;

        outcome = ping_once(&pinger, &round_trip);
        if (pinger.number++ >= pinger.first_counted)
            record(&results, outcome, round_trip, log);
        if (settings->delay_ns && pinger.number < end && !interrupted)
            sleep_ns(settings->delay_ns);
    }
    report_pings(&results, session->json);
    return outcome != OUTCOME_FAILED && results.round_trips.count > 0;
}

static bool pong(const struct session *session)
{
    uint64_t echoed = 0;
    bool healthy = true;

    session_announce(session);
    while (healthy && !interrupted) {
        struct sockaddr_in source;
        ssize_t length = session_receive(session, incoming, sizeof(incoming), &source, -1);

        /* A failed send is the fault of that one source, and no reason to stop. */
        if (length < 0)
            healthy = failure_is_harmless("receive");
        else if (!interrupted)
            echoed += session->calls->sendto(session->fd, incoming, (size_t)length, 0,
                                             (struct sockaddr *)&source, sizeof(source)) >= 0;
    }
    if (session->json)
        print_json(stdout, json_pack("{s:I}", "echoed", (json_int_t)echoed));
    else
        printf("%" PRIu64 " echoed\n", echoed);
    return healthy;
}

static void read_options(int argc, char **argv, struct session *session, struct settings *settings)
{
    static const struct option options[] = {
        SESSION_LONG_OPTIONS,
        {"count", required_argument, NULL, 'n'},
        {"delay", required_argument, NULL, 'd'},
        {"timeout", required_argument, NULL, 't'},
        {"warmup", required_argument, NULL, 'w'},
        {"epoll", required_argument, NULL, OPTION_EPOLL},
        {0},
    };
    int option;

    while ((option = getopt_long(argc, argv, SESSION_SHORT_OPTIONS "n:d:t:w:", options, NULL)) >=
           0) {
        if (option == 'n')
            settings->count = parse_count("--count", optarg, 1, UINT64_C(1000000000000));
        else if (option == 'd')
            settings->delay_ns = parse_count("--delay", optarg, 0, UINT32_MAX) * 1000;
        else if (option == 't')
            settings->timeout_ns = parse_count("--timeout", optarg, 1, INT32_MAX) * 1000000;
        else if (option == 'w')
            settings->warmup = parse_count("--warmup", optarg, 0, UINT32_MAX);
        else if (option == OPTION_EPOLL)
            settings->set_size = (unsigned)parse_count("--epoll", optarg, 1, MAX_SOCKETS);
        else
            session_take_option(session, option, help);
    }
    if (session->size)
        settings->size = parse_count("--size", session->size, sizeof(uint64_t), MAX_PAYLOAD);
}

int main(int argc, char **argv)
{
    struct session session = {0};
    struct settings settings = {.timeout_ns = NS_PER_SECOND, .size = DEFAULT_SIZE};

    read_options(argc, argv, &session, &settings);

    bool is_ping = session_choose_side(&session, argc, argv, "ping", "pong");
    bool ok = session_open(&session) &&
              (settings.set_size == 0 || session_open_set(&session, settings.set_size));
    /* Not before: a start that fails must leave an earlier log as it is. */
    FILE *log = ok && is_ping ? log_open(session.log_path) : NULL;

    ok = ok && (is_ping ? ping(&session, &settings, log) : pong(&session));
    ok = outputs_close(log, session.log_path) && ok;
    session_close(&session);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
