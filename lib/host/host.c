/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting, stopping, and following the kernel's links. */
#include "lib/host/host_policy.h"
#include "lib/host/state.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/datapath.h"
#include "poller/engine/devices.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>

struct mutex host_lock = MUTEX_INITIALIZER;
struct host host;

static bool has_interface(bool is_shared)
{
    for (unsigned i = 0; host.shared && i < host.shared->interfaces.count; i++)
        if (host.shared->interfaces.entries[i].is_shared == is_shared)
            return true;
    return false;
}

bool host_shares(void)
{
    return has_interface(true);
}

bool host_has_own(void)
{
    return has_interface(false);
}

static void read_links(void)
{
    struct engine *engine = host.shared->engines[0];
    struct links links = host.links;

    links_read(&links);
    mutex_lock(&host_lock);
    host.links = links;
    host.rule_ports = netlink_fib_rule_ports(host.queries);
    if (engine_lock(engine) == 0) {
        links_apply(&links, host.shared);
        path_outdate(&host.shared->paths);
        engine_unlock(engine);
    }
    mutex_unlock(&host_lock);
}

void host_read_links(void)
{
    if (!host.events)
        return;
    read_links();
    host_policy_follow_links(&host.links);
}

int host_start(struct shared *shared, const struct device *devices, struct problem *problem)
{
    static const int groups[] = {RTNLGRP_LINK,       RTNLGRP_NEIGH,     RTNLGRP_IPV4_IFADDR,
                                 RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_IFADDR,
                                 RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, 0};

    host = (struct host){.shared = shared, .answers = calloc(REMEMBERED, sizeof(struct answer))};
    host.queries = netlink_open(NETLINK_ROUTE, NULL);
    if (host_shares() || !host_has_own())
        reinject_open(shared);
    if (!host.answers)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");

    bool has_links = links_init(&host.links, shared, devices) > 0;

    if (has_links || !host_has_own())
        host.events = netlink_open(NETLINK_ROUTE, groups);
    /* Without such a port it can do without netlink, which a sandbox may deny. */
    if (has_links && (!host.queries || !host.events))
        return PROBLEM(problem, errno, NULL, "cannot open a netlink socket (%s); allow AF_NETLINK",
                       strerror(errno));
    if (has_links)
        read_links();
    host_policy_start(shared, &host.links);
    return 0;
}

static void close_sockets(void)
{
    reinject_close(host.shared);
    netlink_close(host.queries);
    netlink_close(host.events);
}

void host_stop(void)
{
    host_policy_stop();
    if (host.shared)
        close_sockets();
    free(host.answers);
    host = (struct host){0};
}

void host_disown(void)
{
    host_policy_disown();
    close_sockets();
}

int host_event_fd(void)
{
    return netlink_fd(host.events);
}

/* A change of links, addresses or routing rules changes paths too. */
enum change { CHANGE_NONE, CHANGE_OF_PATHS, CHANGE_OF_LINKS };

static void add_change(const struct nlmsghdr *message, void *context)
{
    const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
    uint16_t type = message->nlmsg_type;
    enum change *change = context;

    if (type != RTM_NEWNEIGH && type != RTM_DELNEIGH && type != RTM_NEWROUTE &&
        type != RTM_DELROUTE)
        *change = CHANGE_OF_LINKS;
    else if (*change == CHANGE_NONE && (type == RTM_NEWROUTE || type == RTM_DELROUTE ||
                                        shared_interface(neighbour->ndm_ifindex) >= 0))
        *change = CHANGE_OF_PATHS;
}

int host_handle_events(void)
{
    enum change change = CHANGE_NONE;

    if (host.events && netlink_drain(host.events, add_change, &change) < 0)
        change = CHANGE_OF_LINKS;
    if (change == CHANGE_OF_LINKS)
        host_read_links();
    host_policy_run_timers();
    if (change != CHANGE_NONE)
        path_outdate(&host.shared->paths);
    else
        host_refresh_routes();
    return change != CHANGE_NONE;
}

static uint64_t namespace_of(int fd)
{
    uint64_t cookie = 0; /* before Linux 5.14, for all */

    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}

bool host_has_socket(int fd)
{
    return !host.queries || namespace_of(fd) == namespace_of(netlink_fd(host.queries));
}

unsigned host_addresses(unsigned port, struct ip_prefix addresses[MAX_HOST_ADDRESSES])
{
    mutex_lock(&host_lock);

    struct kernel_interface link = host.links.entries[port];

    mutex_unlock(&host_lock);
    memcpy(addresses, link.addresses, link.address_count * sizeof(*addresses));
    return link.address_count;
}

enum destination_kind host_classify(const struct ip_address *address)
{
    mutex_lock(&host_lock);

    enum destination_kind kind = links_classify(&host.links, address, NULL);

    mutex_unlock(&host_lock);
    return kind;
}
