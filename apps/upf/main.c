/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-upf: a 5G user plane function. docs/upf.md describes it. */
#include "apps/common/cli.h"
#include "apps/common/interrupt.h"
#include "apps/common/timing.h"
#include "apps/upf/guarantees.h"
#include "apps/upf/status.h"
#include "apps/upf/tun.h"
#include "apps/upf/workers.h"

#include <getopt.h>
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
    "  ue_pool       the UEs' prefixes, with commas between; PREFIX@NAME is one DNN's\n"
    "  n3_addr       the address for GTP-U, or one of each family (default: n4_addr)\n"
    "  advertise     the address that peers are given in their place, behind NAT\n"
    "  n6            an interface such as port1, or tun, or tun:NAME (default: the one left)\n"
    "  peers         the networks of SMFs and gNBs, which UEs cannot reach (default: the links')\n"
    "  max_sessions  the most sessions (default: 131072)\n"
    "  workers       the most threads that forward (default: one for each core)\n"
    "  heartbeat     seconds between PFCP heartbeats (default: 10)\n"
    "  echo          seconds between GTP-U echo requests (default: 60)\n";

enum { TICK_MS = 100, LISTING_TICK_MS = 1, RESTORATION_WAIT_MS = 30000 };

static struct settings settings;
static struct answers answers;
static struct n4 n4;
static int n4_socket = -1;
static _Atomic bool must_report;

static void on_report_signal(int number)
{
    must_report = true;
    udpdk_interrupt(number); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

/* A message that cannot be sent counts as lost: its sender retransmits the request. */
static void send_pfcp(const union ip_sockaddr *to, const void *message, size_t length)
{
    if (length > 0)
        udpdk_sendto(n4_socket, message, length, 0, &to->any, sizeof(*to));
}

static void send_request(struct ip_addr smf, const void *request, size_t length)
{
    union ip_sockaddr to = ip_addr_with_port(smf, PFCP_PORT);

    send_pfcp(&to, request, length);
}

static void send_echo(struct ip_addr peer)
{
    forward_echo_request(workers_first(), peer);
}

static void log_line(const char *line)
{
    complain("%s", line);
}

static void guarantee(const struct session *old, const struct session *new, struct pfcp_ie request)
{
    guarantees_change(&settings, old, new, request);
}

static const struct n4_io io = {send_request, send_echo, log_line, guarantee};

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

/* It gets no answer, so the log must say why. */
static bool admit(const struct udpdk_buffer *request, uint64_t now_ns)
{
    struct ip_addr sender = ip_addr_of(&request->address.any);
    bool is_inner = is_inner_interface(&settings, request->ifindex);
    char text[INET6_ADDRSTRLEN];

    if (is_inner && is_welcome_sender(&settings, sender))
        return true;
    counter_add(n4.counters, COUNT_FROM_N6, 1);
    forward_begin(workers_first());
    forward_leave_clue(workers_first(), COUNT_FROM_N6, sender, 0);
    udpdk_capture_drop(NULL, 0, "%s: PFCP from %s", counter_texts[COUNT_FROM_N6].name,
                       ip_addr_text(sender, text));
    n4_log(&n4, now_ns / NS_PER_MS, "dropped PFCP from %s: %s", text,
           is_inner ? "if that is an SMF, add it to `peers` in [app]"
                    : "it has come on neither N3's nor N4's interface");
    return false;
}

static bool serve_n4(uint64_t now_ns)
{
    static struct outcome outcome;
    struct udpdk_buffer requests[BURST];
    int count = udpdk_buffers_receive(n4_socket, requests, BURST, 0);

    if (count < 0)
        return failure_is_harmless("receive");
    workers_pause();
    for (const struct udpdk_buffer *request = requests; request < requests + count; request++) {
        union ip_sockaddr peer = {.v6 = request->address.v6};

        if (!admit(request, now_ns))
            continue;
        n4_handle(&n4, &peer, request->data, request->length, now_ns, &outcome);
        switch_paths(&outcome);
        send_pfcp(&peer, outcome.answer.bytes, outcome.answer.length);
    }
    workers_resume();
    udpdk_buffers_return(requests, (unsigned)count);
    return true;
}

/* Returns how long it may wait until the next call. */
static int do_chores(uint64_t now)
{
    static uint64_t tick_at, published_at, listing_until;
    bool is_tick = now >= tick_at;

    if (is_tick) {
        tick_at = now + TICK_MS;
        n4_supervise(&n4, now);
        tun_restore_routes(&settings);
    }
    if (is_tick || (now < listing_until && now > published_at)) {
        published_at = now;
        listing_until = status_publish(&n4) ? now + TICK_MS : listing_until;
    }
    if (timers_due(&n4.table.timers, now)) {
        workers_pause();
        n4_report(&n4, now);
        workers_resume();
        return 0;
    }
    return now < listing_until ? LISTING_TICK_MS : (int)(tick_at - now);
}

static void announce(void)
{
    char address[INET6_ADDRSTRLEN];
    char peers[MAX_PEERS * (PREFIX_TEXT_SIZE + 1)] = "";
    char text[PREFIX_TEXT_SIZE];

    for (unsigned i = 0; i < settings.peer_count; i++)
        snprintf(peers + strlen(peers), sizeof(peers) - strlen(peers), " %s",
                 prefix_text(&settings.peers[i], text));
    complain(ip_addr_is_v6(settings.n4) ? "listening on [%s]:%u; N6: %s%s; peers:%s"
                                        : "listening on %s:%u; N6: %s%s; peers:%s",
             ip_addr_text(settings.n4, address), PFCP_PORT,
             settings.tun[0]  ? "the tun device "
             : settings.n6[0] ? ""
                              : "any port",
             settings.tun[0] ? settings.tun : settings.n6, peers[0] ? peers : " loopback");
}

static bool serve(bool as_json)
{
    n4_socket = open_udp(settings.n4, PFCP_PORT, (struct socket_plan){0});

    bool ok = n4_socket >= 0 && workers_start(&settings, &n4.table);

    if (!ok)
        return false;
    n4.table.restoring_until = now_ns() / NS_PER_MS + RESTORATION_WAIT_MS;
    status_publish(&n4);
    announce();
    for (int timeout_ms = 0; ok && !interrupted;) {
        int has_requests = workers_step(n4_socket, timeout_ms);
        uint64_t now = now_ns();

        ok = has_requests == 0 || (has_requests > 0 && serve_n4(now));
        timeout_ms = do_chores(now / NS_PER_MS);
        workers_follow_load(now);
        if (must_report) {
            must_report = false;
            status_print(&n4, as_json);
        }
    }
    udpdk_publish(NULL, 0, NULL, NULL);
    status_print(&n4, as_json);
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
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    answers.seed = read_clock_ns(CLOCK_REALTIME);

    bool ok = n4_start(&n4, &settings, &io, &workers_first()->counters, &answers);

    if (!ok)
        complain("out of memory");
    /* So that a gNB's tunnels from before a restart lead to no other UE's session. */
    n4.table.last_teid = (uint32_t)answers.seed;
    ok = ok && settings_start(path, &settings) && serve(as_json);
    workers_stop();
    n4_stop(&n4);
    udpdk_cleanup();
    return outputs_close(NULL, NULL) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
