/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/follow.h"

#include "lib/host/host_policy.h"
#include "lib/host/state.h"
#include "lib/host/watch.h"
#include "poller/base/heap.h"
#include "poller/engine/datapath.h"
#include "poller/engine/devices.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>

static struct follower {
    struct shared *shared;
    struct host_view *view;
    struct netlink *queries;
    struct netlink *events;
    struct links links;
    struct watch watch;
} follower;

static void read_links(void)
{
    struct engine *engine = follower.shared->engines[0];

    links_read(&follower.links);
    follower.links.view.rule_ports = netlink_fib_rule_ports(follower.queries);
    view_publish_links(follower.view, &follower.links.view);
    if (engine_lock(engine) == 0) {
        links_apply(&follower.links, follower.shared);
        path_outdate(&follower.shared->paths);
        engine_unlock(engine);
    }
}

void host_read_links(void)
{
    if (!follower.events)
        return;
    read_links();
    host_policy_follow_links(&follower.links);
}

int host_start(struct shared *shared, const struct device *devices, bool is_daemon,
               struct problem *problem)
{
    static const int groups[] = {RTNLGRP_LINK,       RTNLGRP_NEIGH,     RTNLGRP_IPV4_IFADDR,
                                 RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_IFADDR,
                                 RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, 0};
    struct host_view *view = heap_alloc(sizeof(*view));
    bool has_own = false;
    bool has_shared = false;

    follower = (struct follower){.shared = shared,
                                 .view = view,
                                 .queries = netlink_open(NETLINK_ROUTE, NULL),
                                 .watch.answers = calloc(ANSWER_SLOTS, sizeof(struct answer))};
    for (unsigned i = 0; i < shared->interfaces.count; i++)
        *(shared->interfaces.entries[i].is_shared ? &has_shared : &has_own) = true;
    if (has_shared || !has_own)
        reinject_open(shared);
    if (!view || !follower.watch.answers)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    shared->host = view;
    view->namespace = namespace_of(netlink_fd(follower.queries));
    view->has_links = links_init(&follower.links, shared, devices) > 0;
    if (view->has_links || !has_own)
        follower.events = netlink_open(NETLINK_ROUTE, groups);
    /* Without such a port it can do without netlink, which a sandbox may deny. */
    if (view->has_links && (!follower.queries || !follower.events))
        return PROBLEM(problem, errno, NULL, "cannot open a netlink socket (%s); allow AF_NETLINK",
                       strerror(errno));
    if (view->has_links)
        read_links();
    host_policy_start(shared, view, &follower.links, is_daemon);
    return 0;
}

static void close_sockets(void)
{
    reinject_close();
    netlink_close(follower.queries);
    netlink_close(follower.events);
}

void host_stop(void)
{
    host_policy_stop();
    if (follower.shared)
        close_sockets();
    free(follower.watch.answers);
    follower = (struct follower){0};
}

void host_disown(void)
{
    host_policy_disown();
    close_sockets();
}

int host_event_fd(void)
{
    return netlink_fd(follower.events);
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
    else if (*change == CHANGE_NONE &&
             (type == RTM_NEWROUTE || type == RTM_DELROUTE ||
              shared_interface(follower.shared, neighbour->ndm_ifindex) >= 0))
        *change = CHANGE_OF_PATHS;
}

int host_handle_events(void)
{
    enum change change = CHANGE_NONE;

    if (follower.events && netlink_drain(follower.events, add_change, &change) < 0)
        change = CHANGE_OF_LINKS;
    if (change == CHANGE_OF_LINKS)
        host_read_links();
    if (change != CHANGE_NONE)
        path_outdate(&follower.shared->paths);
    watch_run(&follower.watch, follower.shared, follower.view, follower.queries);
    host_policy_run_timers();
    return change != CHANGE_NONE;
}
