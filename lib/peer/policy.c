/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * This side's host policy, and changes to its network.
 *
 * A proof shows that a flow passes, but not that a rule would limit, log or delay it. A process
 * that may read the firewall asks udpdk-monitor about that. Any other can read only the qdiscs.
 */
#include "lib/base/spawn.h"
#include "lib/host/fallback.h"
#include "lib/host/monitor.h"
#include "lib/host/view.h"
#include "lib/monitor/qdisc.h"
#include "lib/peer/state.h"
#include "poller/base/unix_socket.h"

#include <linux/capability.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct monitor_report report;

static struct {
    struct netlink *events;
    struct netlink *queries;
    int fds[2]; /* theirs */
    bool bypasses;
    int seccomp_mode; /* at the start; a later filter may kill a process that spawns */
    enum { MONITOR_UNTRIED, MONITOR_NONE, MONITOR_READING, MONITOR_CURRENT, MONITOR_LOST } status;
    struct monitor monitor;
} state = {.fds = {-1, -1}, .monitor.fd = -1};

int peer_policy_start(void)
{
    static const int groups[] = {RTNLGRP_LINK,       RTNLGRP_TC,        RTNLGRP_IPV4_IFADDR,
                                 RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_IFADDR,
                                 RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE};
    const char *setting = secure_getenv("UDPDK_HOST_POLICY");

    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    state.bypasses = setting && strcasecmp(setting, "bypass") == 0;
    state.seccomp_mode = prctl(PR_GET_SECCOMP);
    for (size_t i = 0; i < RTE_DIM(state.fds); i++)
        if ((state.fds[i] = descriptor_move_to_hiding(netlink_socket(NETLINK_ROUTE))) < 0)
            return state.fds[i];
    KERNEL_CALL(bind, state.fds[0], &(struct sockaddr_nl){.nl_family = AF_NETLINK},
                sizeof(struct sockaddr_nl));
    for (size_t i = 0; i < RTE_DIM(groups); i++)
        kernel_set_option(state.fds[0], SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, groups[i]);
    state.events = netlink_borrow(state.fds[0]);
    state.queries = netlink_borrow(state.fds[1]);
    return state.events && state.queries ? watch_add(WATCH_HOST, 0, state.fds[0], EPOLLIN)
                                         : -ENOMEM;
}

/* The monitor's set is gone by now, or is a parent's. */
void peer_policy_stop(void)
{
    netlink_close(state.events);
    netlink_close(state.queries);
    for (size_t i = 0; i < RTE_DIM(state.fds); i++)
        descriptor_close_hidden(&state.fds[i]);
    descriptor_close_hidden(&state.monitor.fd);
    state.events = state.queries = NULL;
    state.monitor.command.request = (struct monitor_request){0};
    state.status = MONITOR_UNTRIED;
}

static bool may_read_firewall(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & 1U << CAP_NET_ADMIN);
}

static void start_monitor(void)
{
    if (state.status != MONITOR_UNTRIED)
        return;
    state.status = MONITOR_NONE;
    if (state.bypasses || prctl(PR_GET_SECCOMP) != state.seccomp_mode || !may_read_firewall())
        return;

    int fd = spawn_monitor();

    state.monitor.fd = fd < 0 ? -1 : descriptor_move_to_hiding(fd);
    state.status =
        watch_add(WATCH_POLICY, 0, state.monitor.fd, EPOLLIN) == 0 ? MONITOR_READING : MONITOR_LOST;
}

void peer_policy_prepare(void)
{
    pthread_mutex_lock(&lock);
    start_monitor();
    pthread_mutex_unlock(&lock);
}

/* Returns the interface's table, after asking for it if need be; or -1 if there is no room. */
static int request_table(const struct kernel_route *route)
{
    struct monitor_request request = state.monitor.command.request;
    int table = route->kind == ROUTE_LOCAL ? REPORT_LOOPBACK : 0;

    while (table < MAX_PORTS && request.indexes[table] &&
           request.indexes[table] != (uint32_t)route->index)
        table++;
    if (table == MAX_PORTS && route->kind != ROUTE_LOCAL)
        return -1;
    if (table < MAX_PORTS)
        request.indexes[table] = (uint32_t)route->index;
    request.has_loopback = request.is_for_peers = true;
    monitor_set_request(&state.monitor, &request);
    monitor_flush(&state.monitor);
    return table;
}

/* An empty text: the monitor has yet to tell. */
static const char *ask_monitor(struct endpoint local, struct endpoint peer,
                               const struct kernel_route *route)
{
    if (state.status == MONITOR_LOST)
        return "udpdk-monitor does not run, so udpdk cannot follow the host's policy";

    struct host_flow flow = flow_between(local, peer);
    int table = request_table(route);

    if (table < 0)
        return "udpdk follows the host's policy on four interfaces only";
    if (state.status != MONITOR_CURRENT ||
        (table < MAX_PORTS && report.request.indexes[table] != (uint32_t)route->index))
        return "";

    unsigned reason = host_table_reason(&report.tables[table], &flow);

    if (reason == REASON_NONE)
        return NULL;
    return reason >= FIRST_TEXT_REASON ? report.reasons[reason % REPORT_REASONS] : "";
}

struct qdisc_search {
    int index;
    bool has_found;
};

/* Filters hang on those two, which are not read here. */
static void find_active_qdisc(const struct nlmsghdr *message, void *context)
{
    const struct tcmsg *qdisc = mnl_nlmsg_get_payload(message);
    struct attributes attributes = attributes_of(message, sizeof(*qdisc));
    struct qdisc_search *search = context;

    search->has_found |= qdisc->tcm_ifindex == search->index &&
                         (!qdisc_only_queues(&attributes) || qdisc->tcm_parent == TC_H_INGRESS);
}

static const char *ask_kernel(int index)
{
    struct qdisc_search search = {index, false};
    union netlink_request request;

    netlink_begin(&request, RTM_GETQDISC, NLM_F_DUMP, sizeof(struct tcmsg));
    netlink_query(state.queries, &request, find_active_qdisc, &search);
    return search.has_found ? "its interface has a qdisc that may shape, delay or filter" : NULL;
}

bool peer_policy_admits(struct endpoint local, struct endpoint peer,
                        const struct kernel_route *route)
{
    if (state.bypasses)
        return true;
    pthread_mutex_lock(&lock);
    start_monitor();

    const char *reason =
        state.status == MONITOR_NONE ? ask_kernel(route->index) : ask_monitor(local, peer, route);

    if (reason && reason[0])
        fallback_log(reason, "datagrams of UDP port %u go", ntohs(local.port));
    pthread_mutex_unlock(&lock);
    return !reason;
}

/* A flow that NAT rewrites fails its proof, so conntrack's news do not matter. */
static bool read_monitor(void)
{
    struct monitor_message message;

    if (state.monitor.fd < 0 || !wait_for_fd(state.monitor.fd, POLLIN, 0))
        return false;
    if (monitor_receive(&state.monitor, &message, &report) < 0) {
        watch_remove(&state.monitor.fd);
        state.status = MONITOR_LOST;
    } else if (message.type == MONITOR_REPORT || message.type == MONITOR_BUSY) {
        state.status = message.type == MONITOR_REPORT ? MONITOR_CURRENT : MONITOR_READING;
    } else {
        return false;
    }
    return true;
}

static void ignore(const struct nlmsghdr *message, void *context)
{
    (void)message;
    (void)context;
}

bool peer_policy_read_news(enum watch_kind kind)
{
    pthread_mutex_lock(&lock);
    if (kind == WATCH_HOST)
        netlink_drain(state.events, ignore, NULL);

    bool has_changed = kind == WATCH_HOST || read_monitor();

    pthread_mutex_unlock(&lock);
    return has_changed;
}
