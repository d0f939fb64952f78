/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk-monitor PID, which the library runs. It surveys the host's policy, and again at each
 * change. It is a process of its own since that needs CAP_NET_ADMIN, which the application may give
 * up, and time and memory that grow with the host's rules.
 */
#include "lib/monitor/cgroups.h"
#include "lib/monitor/conntrack.h"
#include "lib/monitor/neighbour.h"
#include "lib/monitor/query.h"
#include "lib/monitor/survey.h"

#include <netinet/in.h>

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A change applies within 100 ms: a poll finds it, and a survey or MONITOR_BUSY follows. */
    POLL_MS = 70,
    SURVEY_CPU_US = 20000,
    /* Between surveys, while changes keep coming. */
    PAUSE_US = 5000,
    BUSY_PAUSE_US = 200000,
    /* Connections that have ended are forgotten this often. */
    CONNTRACK_MS = 30000,
};

enum { FD_ROUTE, FD_NETFILTER, FD_XFRM, FD_CONNTRACK, FD_LIBRARY, SOURCES };

static struct netlink *sockets[FD_LIBRARY];
static struct monitor_report report;
static struct survey_needs needs;
static bool owes_answer;
static uint64_t digest;
static volatile sig_atomic_t is_busy;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void send_all(const void *bytes, size_t size)
{
    if (send(MONITOR_FD, bytes, size, MSG_NOSIGNAL) != (ssize_t)size)
        _exit(EXIT_SUCCESS);
}

static void send_busy(int number)
{
    int error = errno;

    (void)number;
    is_busy = true;
    send_all(&(struct monitor_message){.type = MONITOR_BUSY}, sizeof(struct monitor_message));
    errno = error;
}

static void send_translated(const struct host_flow *flow)
{
    send_all(&(struct monitor_message){MONITOR_TRANSLATED, *flow}, sizeof(struct monitor_message));
}

static void send_report(void)
{
    static struct monitor_report sent;
    static bool has_sent;

    if (has_sent && !is_busy && memcmp(&sent, &report, sizeof(report)) == 0)
        return;
    send_all(&(struct monitor_message){.type = MONITOR_REPORT}, sizeof(struct monitor_message));
    send_all(&report, sizeof(report));
    sent = report;
    has_sent = true;
    is_busy = false;
}

static void on_route_event(const struct nlmsghdr *message, void *has_changed)
{
    uint16_t type = message->nlmsg_type;

    *(bool *)has_changed |= needs.routes || (type != RTM_NEWROUTE && type != RTM_DELROUTE);
}

static void on_event(const struct nlmsghdr *message, void *has_changed)
{
    (void)message;
    *(bool *)has_changed = true;
}

static bool read_events(void)
{
    bool has_changed = false;

    for (int source = 0; source < FD_CONNTRACK; source++)
        if (sockets[source] &&
            netlink_drain(sockets[source], source == FD_ROUTE ? on_route_event : on_event,
                          &has_changed) < 0)
            has_changed = true;
    return has_changed;
}

/* Repeats while changes come during a survey, which may then have mixed old and new rules. */
static void run_survey(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = SURVEY_CPU_US}, NULL);
    for (;; usleep(is_busy ? BUSY_PAUSE_US : PAUSE_US), read_events()) {
        digest = survey_digest(&report.request);
        needs = survey(&report);
        if (!read_events())
            break;
    }
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

/*
 * Listening makes the kernel announce every connection, so it is done only where there is NAT. True
 * if the report has changed beyond the MONITOR_TRANSLATED messages that were sent.
 */
static bool follow_conntrack(void)
{
    static int64_t read_at;
    struct netlink **socket = &sockets[FD_CONNTRACK];
    bool is_due = now_ms() - read_at > CONNTRACK_MS;

    if (*socket && !needs.conntrack) {
        netlink_close(*socket);
        *socket = NULL;
        memset(report.translated, 0, sizeof(report.translated));
        return true;
    }
    if (!*socket && needs.conntrack)
        is_due |= (*socket = conntrack_listen()) != NULL;
    if (!*socket || (conntrack_read_events(*socket, &report, send_translated) == 0 && !is_due))
        return false;
    conntrack_read_all(&report);
    read_at = now_ms();
    return true;
}

static void receive(void *bytes, size_t size)
{
    if (size > 0 && recv(MONITOR_FD, bytes, size, MSG_WAITALL) != (ssize_t)size)
        _exit(EXIT_SUCCESS);
}

/* It does no more than any process can, by sending a datagram there. */
static void use_neighbour(const struct monitor_neighbour *neighbour)
{
    struct netlink *netlink = netlink_open(NETLINK_ROUTE, NULL);

    netlink_use_neighbour(netlink, (int)neighbour->index, &neighbour->address);
    netlink_close(netlink);
}

static void answer_for_client(void)
{
    if (owes_answer)
        send_all(&(struct monitor_message){.type = MONITOR_FOLLOWING},
                 sizeof(struct monitor_message));
    owes_answer = false;
}

/* True if the request has changed, or a client's coming or going changes the policy. */
static bool receive_command(void)
{
    static struct monitor_command command;

    receive(&command, offsetof(struct monitor_command, flows));
    if (command.count > COMMAND_FLOWS)
        _exit(EXIT_FAILURE);
    receive(command.flows, command.count * sizeof(*command.flows));
    conntrack_record(&report, &command);
    if (command.neighbour.index)
        use_neighbour(&command.neighbour);

    bool has_changed = memcmp(&command.request, &report.request, sizeof(command.request)) != 0;

    report.request = command.request;
    if (command.client.number) {
        cgroups_follow(command.client.number, command.client.pid);
        has_changed |= survey_digest(&report.request) != digest;
        owes_answer = command.client.pid != 0;
    }
    return has_changed;
}

/* True if the policy has changed, or the library's request. */
static bool wait_for_change(int timeout_ms)
{
    struct pollfd fds[SOURCES] = {[FD_LIBRARY] = {MONITOR_FD, POLLIN, 0}};

    for (int source = 0; source < FD_LIBRARY; source++)
        fds[source] = (struct pollfd){netlink_fd(sockets[source]), POLLIN, 0};
    if (poll(fds, SOURCES, timeout_ms > 0 ? timeout_ms : 0) <= 0)
        return false;

    bool has_changed = fds[FD_LIBRARY].revents && receive_command();

    return read_events() || has_changed;
}

/* Where one of these cannot be opened, the survey's queries fail too, and it reports that. */
static void listen_for_changes(void)
{
    sockets[FD_ROUTE] = netlink_open(
        NETLINK_ROUTE,
        (const int[]){RTNLGRP_LINK, RTNLGRP_TC, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE,
                      RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_IFADDR,
                      RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP, 0});
    sockets[FD_NETFILTER] = netlink_open(NETLINK_NETFILTER, (const int[]){NFNLGRP_NFTABLES, 0});
    sockets[FD_XFRM] =
        netlink_open(NETLINK_XFRM, (const int[]){XFRMNLGRP_POLICY, XFRMNLGRP_EXPIRE, 0});
}

int main(int argc, char **argv)
{
    sigset_t timer;

    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("udpdk-monitor " UDPDK_VERSION) < 0;
    if (argc != 2 || chdir("/") < 0)
        return EXIT_FAILURE;
    cgroups_follow(0, (pid_t)strtol(argv[1], NULL, 10));
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = send_busy, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    listen_for_changes();

    bool has_changed = true;

    for (int64_t polled_at = now_ms();;) {
        while (!survey_has_links(&report.request) && !report.request.has_loopback) {
            receive_command();
            answer_for_client();
        }
        if (has_changed)
            run_survey();
        if (follow_conntrack() || has_changed)
            send_report();
        answer_for_client();
        has_changed = wait_for_change((int)(polled_at + POLL_MS - now_ms()));
        if (now_ms() - polled_at >= POLL_MS) {
            polled_at = now_ms();
            has_changed |= survey_digest(&report.request) != digest;
        }
    }
}
