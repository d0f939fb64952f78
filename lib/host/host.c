/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting, stopping, and following the kernel's links. */
#include "lib/host/host_policy.h"
#include "lib/host/state.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/engine.h"
#include "poller/net/reinject.h"

#include <linux/rtnetlink.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct host host;

void lock_host(void)
{
    pthread_mutex_lock(&lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &host.cancel_state);
}

void unlock_host(void)
{
    int cancel_state = host.cancel_state;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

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
    lock_host();
    host.links = links;
    host.ruled = netlink_ruled_ports(host.questions);
    if (engine_lock(engine)) {
        links_apply(&links, host.shared);
        path_outdate(&host.shared->paths);
        engine_unlock(engine);
    }
    unlock_host();
}

void host_read_links(void)
{
    if (!host.news)
        return;
    read_links();
    host_policy_follow_links(&host.links);
}

static int start_following(struct shared *shared, const struct device *devices,
                           struct problem *problem)
{
    static const int groups[] = {RTNLGRP_LINK,       RTNLGRP_NEIGH,     RTNLGRP_IPV4_IFADDR,
                                 RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_IFADDR,
                                 RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE, 0};

    host = (struct host){.shared = shared, .answers = calloc(REMEMBERED, sizeof(struct answer))};
    host.questions = netlink_open(NETLINK_ROUTE, NULL);
    if (host_shares() || !host_has_own())
        reinject_open(shared);
    if (!host.answers)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    if (links_init(&host.links, shared, devices) == 0) {
        host.news = host_has_own() ? NULL : netlink_open(NETLINK_ROUTE, groups);
        return 0; /* it can do without netlink, which a sandbox may deny */
    }
    host.news = netlink_open(NETLINK_ROUTE, groups);
    if (!host.questions || !host.news)
        return PROBLEM(problem, errno, NULL, "cannot open a netlink socket (%s); allow AF_NETLINK",
                       strerror(errno));
    read_links();
    return 0;
}

int host_start(struct shared *shared, const struct device *devices, struct problem *problem)
{
    int result = start_following(shared, devices, problem);

    if (result == 0)
        host_policy_start(shared, &host.links);
    return result;
}

static void close_sockets(void)
{
    reinject_close(host.shared);
    netlink_close(host.questions);
    netlink_close(host.news);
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

int host_news_fd(void)
{
    return netlink_fd(host.news);
}

/* A change of links, addresses or routing rules changes paths too. */
enum news { NEWS_NONE, NEWS_OF_PATHS, NEWS_OF_LINKS };

static void add_news(const struct nlmsghdr *message, void *context)
{
    const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
    uint16_t type = message->nlmsg_type;
    enum news *news = context;

    if (type != RTM_NEWNEIGH && type != RTM_DELNEIGH && type != RTM_NEWROUTE &&
        type != RTM_DELROUTE)
        *news = NEWS_OF_LINKS;
    else if (*news == NEWS_NONE && (type == RTM_NEWROUTE || type == RTM_DELROUTE ||
                                    shared_interface(neighbour->ndm_ifindex) >= 0))
        *news = NEWS_OF_PATHS;
}

int host_follow(void)
{
    enum news news = NEWS_NONE;

    if (host.news && netlink_drain(host.news, add_news, &news) < 0)
        news = NEWS_OF_LINKS;
    if (news == NEWS_OF_LINKS)
        host_read_links();
    host_policy_follow_flows();
    if (news != NEWS_NONE)
        path_outdate(&host.shared->paths);
    else
        host_refresh_routes();
    return news != NEWS_NONE;
}

static uint64_t namespace_of(int fd)
{
    uint64_t cookie = 0; /* before Linux 5.14, for all */

    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}

bool host_has_socket(int fd)
{
    return !host.questions || namespace_of(fd) == namespace_of(netlink_fd(host.questions));
}

unsigned host_addresses(unsigned port, struct ip_prefix addresses[MAX_HOST_ADDRESSES])
{
    lock_host();

    struct kernel_interface link = host.links.entries[port];

    unlock_host();
    memcpy(addresses, link.addresses, link.address_count * sizeof(*addresses));
    return link.address_count;
}

enum destination_kind host_classify(const struct ip_address *address)
{
    lock_host();

    enum destination_kind kind = links_classify(&host.links, address, NULL);

    unlock_host();
    return kind;
}
