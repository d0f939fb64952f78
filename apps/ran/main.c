/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ran: loads a UPF, in one thread. docs/upf.md describes it. */
#include "apps/common/cli.h"
#include "apps/common/interrupt.h"
#include "apps/common/timing.h"
#include "apps/ran/gnb.h"
#include "apps/ran/mirror.h"
#include "apps/ran/pace.h"
#include "apps/ran/smf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

enum {
    TICK_NS = 10000000,
    GRACE_NS = 200000000, /* how long an interval's packets are waited for, at most */
    INTERVAL_QUERIES = 16,
    TOTAL_QUERIES = 5,
    DRAIN_BURSTS = 8, /* from each socket, for each burst sent */
};

enum { N4, N3, N6, SOCKETS };

static struct plan plan;
static struct pollfd sockets[SOCKETS] = {{-1, POLLIN, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
static struct smf smf;
static struct gnb gnb;
static struct mirror mirror;
static struct tally intervals[2], total;
static struct tallies tallies = {&intervals[0], NULL, &total};
static uint64_t
    leaving_by; /* outside the intervals: sessions whose hold ends by then are deleted */
static bool has_failed;

/* Returns how many. */
static int receive_burst(unsigned which)
{
    struct udpdk_buffer buffers[BURST];
    int count = udpdk_buffers_receive(sockets[which].fd, buffers, BURST, 0);
    uint64_t now = now_ns();

    if (count < 0) {
        has_failed |= !failure_is_harmless("receive");
    } else if (which == N6) {
        mirror_burst(&mirror, buffers, (unsigned)count);
    } else {
        for (int i = 0; i < count; i++)
            if (which == N4)
                smf_receive(&smf, &buffers[i], now);
            else
                gnb_receive(&gnb, &buffers[i], now);
        udpdk_buffers_return(buffers, (unsigned)count);
    }
    return count;
}

static uint64_t earliest(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t grace_ns(void)
{
    return earliest(GRACE_NS, (uint64_t)(plan.interval * NS_PER_SECOND / 2));
}

/* Without an answer or a downlink, the whole interval would seem lost. */
static void repeat_query(uint64_t now)
{
    const struct tally *tally = tallies.previous;

    if (tally && !gnb.has_answer && tally->seen.packets < tally->sent &&
        now - gnb.queried_at >= grace_ns() / INTERVAL_QUERIES)
        gnb_query(&gnb, tally);
}

/* Takes what has come, or waits for something until `deadline`. False once udpdk has failed. */
static bool listen_until(uint64_t deadline)
{
    uint64_t now = now_ns();
    uint64_t wait = deadline <= now ? 0 : deadline - now < TICK_NS ? deadline - now : TICK_NS;

    repeat_query(now);
    if (udpdk_ppoll(sockets, SOCKETS, &(struct timespec){0, (long)wait}, NULL) > 0)
        for (unsigned which = 0; which < SOCKETS; which++)
            for (int i = 0;
                 sockets[which].revents && i < DRAIN_BURSTS && receive_burst(which) == BURST; i++)
                continue;
    return !has_failed;
}

/* Waits until every request is answered, or with `needs_all` false, until one more may be sent. */
static bool await_smf(bool needs_all)
{
    for (;;) {
        smf_tick(&smf, now_ns(), leaving_by);
        if (needs_all ? smf.open_count == 0 : smf_has_room(&smf))
            return !smf.is_silent;
        if (smf.is_silent || !listen_until(UINT64_MAX))
            return false;
    }
}

static void print_phase(const char *type, uint64_t started_at)
{
    tallies.current->to_ns = now_ns();
    tallies.current->sessions = smf.sessions;
    tally_print(tallies.current, type, started_at, plan.format);
}

static bool set_up(void)
{
    const struct tally *tally = tallies.current;

    tally_begin(tallies.current, now_ns());
    smf_request(&smf, PFCP_ASSOCIATION_SETUP, 0);
    if (!await_smf(true) || !smf.is_associated)
        return false;
    for (uint32_t ue = 0;
         ue < plan.sessions && await_smf(false) && !tally->failures && !interrupted; ue++)
        smf_request(&smf, PFCP_ESTABLISHMENT, ue);
    await_smf(true);
    print_phase("setup", tally->from_ns);
    return !tally->failures && !interrupted && !has_failed;
}

static bool tear_down(uint64_t started_at)
{
    leaving_by = UINT64_MAX;
    tally_begin(tallies.current, now_ns());
    for (uint32_t ue = 0; ue < plan.sessions && await_smf(false); ue++)
        if (smf.ues[ue].seid)
            smf_request(&smf, PFCP_DELETION, ue);
    if (await_smf(true))
        smf_request(&smf, PFCP_ASSOCIATION_RELEASE, 0);
    await_smf(true);
    print_phase("teardown", started_at);
    return !tallies.current->failures;
}

static void close_previous(void)
{
    tally_print(tallies.previous, "interval", total.from_ns, plan.format);
    tally_merge(&total, tallies.previous);
    tallies.previous = NULL;
}

static void end_interval(uint64_t now)
{
    if (tallies.previous)
        close_previous();
    tallies.previous = tallies.current;
    tallies.previous->to_ns = total.to_ns = now;
    tallies.previous->sessions = total.sessions = smf.sessions;
    tallies.current = &intervals[tallies.current == intervals];
    tally_begin(tallies.current, now);
    tallies.current->number = tallies.previous->number + 1;
    gnb_query(&gnb, tallies.previous);
}

static void run_interval(double uplink, uint64_t end)
{
    static struct pace packets, arrivals;
    uint64_t start = tallies.current->from_ns;
    uint64_t now;

    pace_set(&packets, uplink, start);
    pace_set(&arrivals, plan.churn, start);
    while ((now = now_ns()) < end && !interrupted && !has_failed) {
        uint64_t due = pace_due_count(&packets, now);
        int sent = due > 0 ? gnb_send(&gnb, due, now) : 0;

        has_failed |= sent < 0;
        pace_advance(&packets, sent > 0 ? (uint64_t)sent : 0);
        if (tallies.previous && now - start >= grace_ns())
            close_previous();
        smf_tick(&smf, now, now);
        while (pace_due_at(&arrivals) <= now && smf_admit(&smf))
            pace_advance(&arrivals, 1);

        /* An overdue establishment waits until a request is answered. */
        uint64_t next_ue = pace_due_at(&arrivals) > now ? pace_due_at(&arrivals) : end;

        listen_until(earliest(earliest(end, pace_due_at(&packets)), next_ue));
    }
    end_interval(now);
}

/* Waits for all replies, and for the answer to the last query. False if `ns` have passed first. */
static bool await_replies(uint64_t ns)
{
    const struct tally *previous = tallies.previous ? tallies.previous : tallies.current;
    uint64_t deadline = now_ns() + ns;

    while (!gnb.has_answer || total.received + previous->received < total.asked + previous->asked)
        if (now_ns() >= deadline || !listen_until(deadline))
            return false;
    return true;
}

/* Waits for the last packets and sessions. What comes late counts towards the total alone. */
static void settle(void)
{
    leaving_by = plan.hold > 0 ? total.to_ns : UINT64_MAX;
    await_smf(true);
    await_replies(GRACE_NS);
    close_previous();
    for (int i = 0;
         i < TOTAL_QUERIES && (total.seen.packets < total.sent || total.received < total.asked);
         i++) {
        gnb_query(&gnb, &total);
        await_replies(GRACE_NS);
    }
    tally_merge(&total, tallies.current);
}

/* Reports this process's own drops, so that they are not taken for the UPF's. */
static void report_own_drops(void)
{
    uint32_t dropped = socket_figure(sockets[N3].fd, SK_MEMINFO_DROPS) +
                       socket_figure(sockets[N6].fd, SK_MEMINFO_DROPS);

    if (dropped > 0)
        complain("%" PRIu32 " packets were lost here, since they came faster than they were read",
                 dropped);
}

static bool run(void)
{
    uint64_t start = total.from_ns = now_ns();
    uint64_t end =
        plan.duration > 0 ? start + (uint64_t)(plan.duration * NS_PER_SECOND) : UINT64_MAX;

    tally_begin(tallies.current, start);
    for (uint64_t i = 0; i == 0 || (total.to_ns < end && !interrupted && !has_failed); i++)
        run_interval(
            plan.sessions > 0 ? plan.uplink + plan.step * (double)i : 0,
            earliest(end,
                     start + (uint64_t)((double)(i + 1) * plan.interval * NS_PER_SECOND + 0.5)));
    settle();
    report_own_drops();

    bool is_dead = total.sent > 0 && total.seen.packets == 0;

    if (is_dead)
        complain("nothing has come back: check the mirror, the routes both ways, and the MTUs");
    if (mirror.tx_batch.unsent > 0)
        complain("%" PRIu64 " of the lost replies are the mirror's: no room, no route, or too long",
                 mirror.tx_batch.unsent);
    return !has_failed && !total.failures && !is_dead;
}

static bool load(void)
{
    if (!smf_start(&smf, &plan, &tallies))
        return false;
    gnb = (struct gnb){&plan, &tallies, smf.ues,
                       open_udp(ip_addr_v4(plan.gnb), UDPDK_GTPU_PORT, (struct socket_plan){0}),
                       .stream = 0};
    sockets[N4].fd = smf.fd;
    sockets[N3].fd = gnb.fd;
    if (gnb.fd < 0 || getrandom(&gnb.stream, sizeof(gnb.stream), 0) < 0)
        return false;

    bool is_set_up = set_up();
    bool ok = is_set_up && run();

    if (smf.is_associated && !has_failed)
        ok &= tear_down(is_set_up ? total.from_ns : now_ns());
    if (is_set_up)
        tally_print(&total, "total", total.from_ns, plan.format);
    return ok;
}

static bool only_mirror(void)
{
    complain("listening");
    while (!interrupted && listen_until(UINT64_MAX))
        continue;
    report_own_drops();

    uint64_t sent = mirror.replies - mirror.tx_batch.unsent;

    printf(plan.format == FORMAT_JSON ? "{\"received\": %" PRIu64 ", \"sent\": %" PRIu64
                                        ", \"unsent\": %" PRIu64 "}\n"
           : plan.format == FORMAT_CSV
               ? "received,sent,unsent\n%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n"
               : "received %" PRIu64 ", sent %" PRIu64 ", could not send %" PRIu64 "\n",
           mirror.received, sent, mirror.tx_batch.unsent);
    return !has_failed;
}

int main(int argc, char *argv[])
{
    plan = plan_read(argc, argv);
    mirror.ues = plan.ues;
    catch_interrupts();

    bool ok = udpdk_init_file(plan.config) == 0;

    if (ok && plan.mirrors)
        ok = (sockets[N6].fd = mirror.tx_batch.fd =
                  open_prefix(&plan.dn, (struct socket_plan){0})) >= 0;
    ok = ok && (plan.loads ? load() : only_mirror());
    udpdk_cleanup();
    smf_stop(&smf);
    return outputs_close(NULL, NULL) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
