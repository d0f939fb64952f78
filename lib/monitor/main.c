/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk-monitor PID, which the library runs. It surveys the host's policy, and again at each
 * change. It is a process of its own since that needs CAP_NET_ADMIN, which the application may give
 * up, and time and memory that grow with the host's rules.
 */
#include "lib/monitor/conntrack.h"
#include "lib/monitor/query.h"
#include "lib/monitor/survey.h"

#include <netinet/in.h>

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A change applies within 100 ms: it is noticed in the first, and known in the second. */
    POLL_MS = 70,
    SURVEY_CPU_US = 20000,
    /* Between surveys, while changes keep coming. */
    PAUSE_US = 5000,
    BUSY_PAUSE_US = 200000,
    /* Connections that have ended are forgotten this often. */
    CONNTRACK_MS = 30000,
};

enum { BY_ROUTE, BY_NETFILTER, BY_XFRM, BY_CONNTRACK, BY_LIBRARY, SOURCES };

static struct netlink *sockets[BY_LIBRARY];
static struct monitor_report report;
static struct survey_needs needs;
static pid_t application;
static uint64_t digest;
static volatile sig_atomic_t is_busy;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void tell(const void *bytes, size_t size)
{
    if (send(MONITOR_FD, bytes, size, MSG_NOSIGNAL) != (ssize_t)size)
        _exit(EXIT_SUCCESS);
}

static void tell_busy(int number)
{
    int error = errno;

    (void)number;
    is_busy = true;
    tell(&(struct monitor_message){.news = MONITOR_BUSY}, sizeof(struct monitor_message));
    errno = error;
}

static void tell_translated(const struct host_flow *flow)
{
    tell(&(struct monitor_message){MONITOR_TRANSLATED, *flow}, sizeof(struct monitor_message));
}

static void tell_report(void)
{
    static struct monitor_report told;
    static bool has_told;

    if (has_told && !is_busy && memcmp(&told, &report, sizeof(report)) == 0)
        return;
    tell(&(struct monitor_message){.news = MONITOR_REPORT}, sizeof(struct monitor_message));
    tell(&report, sizeof(report));
    told = report;
    has_told = true;
    is_busy = false;
}

static void note_change(const struct nlmsghdr *message, void *has_changed)
{
    uint16_t type = message->nlmsg_type;

    *(bool *)has_changed |= needs.routes || (type != RTM_NEWROUTE && type != RTM_DELROUTE);
}

static void note_any(const struct nlmsghdr *message, void *has_changed)
{
    (void)message;
    *(bool *)has_changed = true;
}

static bool read_news(void)
{
    bool has_changed = false;

    for (int source = 0; source < BY_CONNTRACK; source++)
        if (sockets[source] &&
            netlink_drain(sockets[source], source == BY_ROUTE ? note_change : note_any,
                          &has_changed) < 0)
            has_changed = true;
    return has_changed;
}

/* Until no change has come meanwhile, which could have left it with a mixture of old and new. */
static void survey_anew(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = SURVEY_CPU_US}, NULL);
    for (;; usleep(is_busy ? BUSY_PAUSE_US : PAUSE_US), read_news()) {
        digest = survey_digest(&report.request, application);
        needs = survey(&report, application);
        if (!read_news())
            break;
    }
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}

/*
 * Listening makes the kernel announce every connection, so it is done only where there is NAT. True
 * if the report has changed in other ways than have been told.
 */
static bool follow_conntrack(void)
{
    static int64_t read_at;
    struct netlink **socket = &sockets[BY_CONNTRACK];
    bool is_due = now_ms() - read_at > CONNTRACK_MS;

    if (*socket && !needs.conntrack) {
        netlink_close(*socket);
        *socket = NULL;
        memset(report.translated, 0, sizeof(report.translated));
        return true;
    }
    if (!*socket && needs.conntrack)
        is_due |= (*socket = conntrack_listen()) != NULL;
    if (!*socket || (conntrack_read_news(*socket, &report, tell_translated) == 0 && !is_due))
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

/* True if the request has changed. */
static bool take_order(void)
{
    static struct monitor_order order;

    receive(&order, offsetof(struct monitor_order, flows));
    if (order.count > ORDER_FLOWS)
        _exit(EXIT_FAILURE);
    receive(order.flows, order.count * sizeof(*order.flows));
    conntrack_record(&report, &order);

    bool has_changed = memcmp(&order.request, &report.request, sizeof(order.request)) != 0;

    report.request = order.request;
    return has_changed;
}

/* True if the policy has changed, or the library's request. */
static bool await_news(int timeout_ms)
{
    struct pollfd fds[SOURCES] = {[BY_LIBRARY] = {MONITOR_FD, POLLIN, 0}};

    for (int source = 0; source < BY_LIBRARY; source++)
        fds[source] = (struct pollfd){netlink_fd(sockets[source]), POLLIN, 0};
    if (poll(fds, SOURCES, timeout_ms > 0 ? timeout_ms : 0) <= 0)
        return false;

    bool has_changed = fds[BY_LIBRARY].revents && take_order();

    return read_news() || has_changed;
}

/* Where one of these cannot be opened, the survey cannot ask either, and says so. */
static void listen_for_changes(void)
{
    sockets[BY_ROUTE] = netlink_open(
        NETLINK_ROUTE,
        (const int[]){RTNLGRP_LINK, RTNLGRP_TC, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE,
                      RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_IFADDR,
                      RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP, 0});
    sockets[BY_NETFILTER] = netlink_open(NETLINK_NETFILTER, (const int[]){NFNLGRP_NFTABLES, 0});
    sockets[BY_XFRM] =
        netlink_open(NETLINK_XFRM, (const int[]){XFRMNLGRP_POLICY, XFRMNLGRP_EXPIRE, 0});
}

int main(int argc, char **argv)
{
    sigset_t timer;

    if (argc != 2 || chdir("/") < 0)
        return EXIT_FAILURE;
    application = (pid_t)strtol(argv[1], NULL, 10);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = tell_busy, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &timer, NULL);
    listen_for_changes();

    bool has_changed = true;

    for (int64_t polled_at = now_ms();;) {
        while (!survey_has_links(&report.request) && !report.request.has_loopback)
            take_order();
        if (has_changed)
            survey_anew();
        if (follow_conntrack() || has_changed)
            tell_report();
        has_changed = await_news((int)(polled_at + POLL_MS - now_ms()));
        if (now_ms() - polled_at >= POLL_MS) {
            polled_at = now_ms();
            has_changed |= survey_digest(&report.request, application) != digest;
        }
    }
}
