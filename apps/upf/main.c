/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-upf: a 5G user plane function. docs/upf.md describes it. */
#include "apps/common/cli.h"
#include "apps/common/interrupt.h"
#include "apps/common/timing.h"
#include "apps/upf/n4.h"
#include "apps/upf/workers.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

static const char help[] =
    "Usage: udpdk-upf -c FILE [--json]\n"
    "A 5G user plane function: PFCP on N4, GTP-U on N3, and users' IP packets on N6.\n"
    "It prints its counters on SIGUSR1, and when Ctrl-C or SIGTERM ends it.\n"
    "\n"
    "  -c, --config FILE  udpdk's configuration, with a section [app] (default: $UDPDK_CONFIG)\n"
    "      --json         print the counters as a line of JSON\n"
    "  -h, --help         print this\n"
    "      --version      print the version\n"
    "\n"
    "Keys of [app]:\n"
    "  n4_addr       the address for PFCP\n"
    "  ue_pool       the UEs' prefix, or up to 4 with commas between\n"
    "  n3_addr       the address for GTP-U (default: n4_addr)\n"
    "  n6            the only interface for users' packets, such as port1 (default: any)\n"
    "  max_sessions  the most sessions (default: 131072)\n"
    "  workers       the most threads that forward (default: one for each core)\n";

static struct settings settings;
static struct answers answers;
static struct n4 n4;
static _Atomic bool must_report;

static void on_report_signal(int number)
{
    must_report = true;
    udpdk_interrupt(number); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static void report(bool as_json)
{
    static const char *const texts[][2] = {
#define X(id, name, meaning) {name, meaning},
        COUNTERS(X)
#undef X
    };
    struct workers_summary summary = workers_summarise();
    json_t *line = json_pack("{s:I, s:i, s:i}", "sessions", (json_int_t)n4.table.by_seid.count,
                             "workers", summary.count, "most_workers", summary.most);

    if (!as_json)
        printf("sessions %zu  workers %u, at most %u so far\n", n4.table.by_seid.count,
               summary.count, summary.most);
    for (enum counter which = 0; which < COUNTER_COUNT; which++) {
        json_object_set_new(line, texts[which][0],
                            json_integer((json_int_t)summary.counters[which]));
        if (!as_json && summary.counters[which] > 0)
            printf("  %-20s %14" PRIu64 "  %s\n", texts[which][0], summary.counters[which],
                   texts[which][1]);
    }
    if (as_json)
        print_json(stdout, line);
    else
        json_decref(line);
    fflush(stdout);
}

/* A message that cannot be sent counts as lost: the peer retransmits its request. */
static void send_pfcp(int fd, const struct pfcp_writer *message, const struct sockaddr_in *to)
{
    if (message->length > 0)
        udpdk_sendto(fd, message->bytes, message->length, 0, (const struct sockaddr *)to,
                     sizeof(*to));
}

/* In this order on the wire: the old path's packets, its end marker, the held packets, new ones. */
static void switch_paths(const struct outcome *outcome)
{
    if (outcome->left_count > 0)
        workers_drain();
    for (unsigned i = 0; i < outcome->left_count; i++)
        forward_end_marker(workers_first(), outcome->left[i]);
    if (outcome->modified && outcome->modified->held) {
        forward_held(workers_first(), outcome->modified);
        workers_drain();
    }
}

static bool serve_n4(int fd, uint64_t now)
{
    static struct outcome outcome;
    struct udpdk_buffer requests[BURST];
    int count = udpdk_buffers_receive(fd, requests, BURST, 0);

    if (count < 0)
        return failure_is_harmless("receive");
    workers_pause();
    for (const struct udpdk_buffer *request = requests; request < requests + count; request++) {
        if (request->ifindex == settings.barred_from_n4) {
            counter_add(n4.counters, COUNT_FROM_N6, 1);
            continue;
        }
        n4_handle(&n4, &request->address.v4, request->data, request->length, now, &outcome);
        switch_paths(&outcome);
        send_pfcp(fd, &outcome.answer, &request->address.v4);
    }
    workers_resume();
    udpdk_buffers_return(requests, (unsigned)count);
    return true;
}

static void send_notices(int fd, uint64_t now)
{
    static struct pfcp_writer notice;

    for (in_addr_t smf; (smf = notice_next(&n4.table, now, &notice)) != 0;) {
        struct sockaddr_in to = address_of(smf, PFCP_PORT);

        send_pfcp(fd, &notice, &to);
    }
}

static bool serve(bool as_json)
{
    struct sockaddr_in local = address_of(settings.n4, PFCP_PORT);
    char text[ADDRESS_TEXT_SIZE];
    int fd = open_udp(&local, (struct socket_plan){0});
    bool ok = fd >= 0 && workers_start(&settings, &n4.table);

    if (!ok)
        return false;
    complain("listening on %s", format_address(&local, text));
    while (ok && !interrupted) {
        int has_requests = workers_step(fd);
        uint64_t now = now_ns();

        ok = has_requests == 0 || (has_requests > 0 && serve_n4(fd, now));
        send_notices(fd, now);
        workers_follow_load(now);
        if (must_report) {
            must_report = false;
            report(as_json);
        }
    }
    report(as_json);
    return ok;
}

int main(int argc, char *argv[])
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, OPTION_VERSION},
                                            {0}};
    const char *path = NULL;
    bool as_json = false;

    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        if (option == '?')
            bad_option();
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == OPTION_VERSION)
            print_version();
        path = option == 'c' ? optarg : path;
        as_json |= option == 'j';
    }
    if (optind < argc)
        usage_error("unexpected argument '%s'", argv[optind]);
    catch_interrupts();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_report_signal}, NULL);
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);

    bool ok = n4_start(&n4, &settings, &workers_first()->counters, &answers);

    if (!ok)
        complain("out of memory");
    /* So that a gNB's tunnels from before a restart lead to no other UE's session. */
    n4.table.last_teid = (uint32_t)(answers.seed = read_clock_ns(CLOCK_REALTIME));
    ok = ok && settings_start(path, &settings) && serve(as_json);
    workers_stop();
    udpdk_cleanup();
    n4_stop(&n4);
    return outputs_close(NULL, NULL) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
