/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/netlink.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

enum { MESSAGE_SIZE = 8192 };

/* The kernel has an address, and will find out by itself if that goes wrong. */
enum { NUD_USABLE = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP };

union message {
    struct nlmsghdr header;
    char bytes[MESSAGE_SIZE];
};

struct mnl_socket *netlink_open(bool listens)
{
    const unsigned groups = RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE |
                            RTMGRP_IPV4_RULE | RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE |
                            1U << (RTNLGRP_IPV6_RULE - 1);
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (socket && mnl_socket_bind(socket, listens ? groups : 0, MNL_SOCKET_AUTOPID) < 0) {
        mnl_socket_close(socket);
        return NULL;
    }
    return socket;
}

static enum netlink_news news_in(const struct nlmsghdr *message, bool (*matters)(int index))
{
    const struct ndmsg *neighbour = mnl_nlmsg_get_payload(message);
    uint16_t type = message->nlmsg_type;

    if (type == RTM_NEWNEIGH || type == RTM_DELNEIGH)
        return matters(neighbour->ndm_ifindex) ? NEWS_OF_PATHS : NEWS_NONE;
    return type == RTM_NEWROUTE || type == RTM_DELROUTE ? NEWS_OF_PATHS : NEWS_OF_LINKS;
}

enum netlink_news netlink_read_news(struct mnl_socket *socket, bool (*matters)(int index))
{
    enum netlink_news news = NEWS_NONE;
    union message message;

    for (int left; (left = (int)mnl_socket_recvfrom(socket, &message, sizeof(message))) > 0 ||
                   errno == ENOBUFS || errno == ENOSPC;) {
        if (left < 0)
            news = NEWS_OF_LINKS; /* some are lost */
        for (const struct nlmsghdr *one = &message.header; left > 0 && mnl_nlmsg_ok(one, left);
             one = mnl_nlmsg_next(one, &left))
            news = RTE_MAX(news, news_in(one, matters));
    }
    return news;
}

static void *begin(union message *message, uint16_t type, uint16_t flags, size_t size)
{
    struct nlmsghdr *header = mnl_nlmsg_put_header(message);

    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(header, size);
}

/* The kernel has answered by the time the send returns. Returns the answer's type, or zero. */
static int exchange(struct mnl_socket *socket, union message *message)
{
    if (mnl_socket_sendto(socket, message, message->header.nlmsg_len) < 0)
        return 0;

    int size = (int)mnl_socket_recvfrom(socket, message, sizeof(*message));

    return size > 0 && mnl_nlmsg_ok(&message->header, size) ? message->header.nlmsg_type : 0;
}

static void put_address(union message *message, uint16_t type, const struct ip_address *address)
{
    struct ip_address bytes;

    ip_write(&bytes, address);
    mnl_attr_put(&message->header, type, ip_size(ip_family_of(address)), &bytes);
}

static uint8_t domain_of(const struct ip_address *address)
{
    return ip_is_v4(address) ? AF_INET : AF_INET6;
}

static void read_metrics(const struct nlattr *metrics, struct kernel_route *route)
{
    const struct nlattr *metric;

    mnl_attr_for_each_nested (metric, metrics) {
        if (mnl_attr_get_type(metric) == RTAX_MTU)
            route->mtu = mnl_attr_get_u32(metric);
        else if (mnl_attr_get_type(metric) == RTAX_HOPLIMIT)
            route->hop_limit = mnl_attr_get_u32(metric);
    }
}

static void read_route(const struct nlmsghdr *answer, enum ip_family family,
                       struct kernel_route *route)
{
    const struct rtmsg *fixed = mnl_nlmsg_get_payload(answer);
    const struct nlattr *attribute;

    route->kind = fixed->rtm_type == RTN_LOCAL     ? ROUTE_LOCAL
                  : fixed->rtm_type == RTN_UNICAST ? ROUTE_UNICAST
                                                   : ROUTE_OTHER;
    mnl_attr_for_each (attribute, answer, sizeof(*fixed)) {
        uint16_t type = mnl_attr_get_type(attribute);

        if (type == RTA_OIF)
            route->index = (int)mnl_attr_get_u32(attribute);
        else if (type == RTA_GATEWAY)
            route->gateway = ip_read(family, mnl_attr_get_payload(attribute));
        else if (type == RTA_PREFSRC && ip_is_any(&route->source))
            route->source = ip_read(family, mnl_attr_get_payload(attribute));
        else if (type == RTA_METRICS)
            read_metrics(attribute, route);
        else if (type == RTA_ENCAP || type == RTA_VIA)
            route->kind = ROUTE_OTHER;
    }
}

/* Zero if the kernel does not tell. */
static unsigned mtu_of(struct mnl_socket *socket, int index)
{
    struct ifreq request = {.ifr_ifindex = index};
    int fd = mnl_socket_get_fd(socket);

    return ioctl(fd, SIOCGIFNAME, &request) == 0 && ioctl(fd, SIOCGIFMTU, &request) == 0
               ? (unsigned)request.ifr_mtu
               : 0;
}

struct kernel_route netlink_route(struct mnl_socket *socket, const struct host_query *asked)
{
    const struct route_query *query = &asked->route;
    struct kernel_route route = {.source = query->source};
    union message message;
    struct rtmsg *fixed = begin(&message, RTM_GETROUTE, 0, sizeof(*fixed));

    fixed->rtm_family = domain_of(&query->destination);
    fixed->rtm_tos = asked->tos;
    put_address(&message, RTA_DST, &query->destination);
    if (!ip_is_any(&query->source))
        put_address(&message, RTA_SRC, &query->source);
    if (query->index)
        mnl_attr_put_u32(&message.header, RTA_OIF, (uint32_t)query->index);
    mnl_attr_put_u8(&message.header, RTA_IP_PROTO, IPPROTO_UDP);
    mnl_attr_put_u16(&message.header, RTA_SPORT, asked->source_port);
    mnl_attr_put_u16(&message.header, RTA_DPORT, asked->port);
    if (exchange(socket, &message) == RTM_NEWROUTE)
        read_route(&message.header, ip_family_of(&query->destination), &route);
    if (route.kind == ROUTE_LOCAL && !route.mtu)
        route.mtu = mtu_of(socket, route.index);
    return route;
}

static int read_rule(const struct nlmsghdr *rule, void *context)
{
    struct ruled_ports *ruled = context;
    const struct nlattr *attribute;

    mnl_attr_for_each (attribute, rule, sizeof(struct fib_rule_hdr)) {
        ruled->source |= mnl_attr_get_type(attribute) == FRA_SPORT_RANGE;
        ruled->destination |= mnl_attr_get_type(attribute) == FRA_DPORT_RANGE;
    }
    return MNL_CB_OK;
}

struct ruled_ports netlink_ruled_ports(struct mnl_socket *socket)
{
    struct ruled_ports ruled = {0};
    union message message;
    bool is_complete = false;

    begin(&message, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));
    mnl_socket_sendto(socket, &message, message.header.nlmsg_len);
    /* Each read makes the kernel write the next part. None may be left for the next question. */
    for (ssize_t size; (size = mnl_socket_recvfrom(socket, &message, sizeof(message))) > 0;)
        is_complete = mnl_cb_run(&message, (size_t)size, 0, 0, read_rule, &ruled) == MNL_CB_STOP;
    return is_complete ? ruled : (struct ruled_ports){true, true};
}

static int about_neighbour(struct mnl_socket *socket, union message *message, uint16_t type,
                           int index, const struct ip_address *address)
{
    struct ndmsg *fixed =
        begin(message, type, type == RTM_NEWNEIGH ? NLM_F_CREATE | NLM_F_ACK : 0, sizeof(*fixed));

    fixed->ndm_family = domain_of(address);
    fixed->ndm_ifindex = index;
    fixed->ndm_flags = type == RTM_NEWNEIGH ? NTF_USE : 0;
    put_address(message, NDA_DST, address);
    return exchange(socket, message);
}

static bool look_up(struct mnl_socket *socket, int index, const struct ip_address *address,
                    struct mac_address *mac)
{
    union message message;
    const struct nlattr *attribute;

    if (about_neighbour(socket, &message, RTM_GETNEIGH, index, address) != RTM_NEWNEIGH)
        return false;

    const struct ndmsg *fixed = mnl_nlmsg_get_payload(&message.header);

    if (!(fixed->ndm_state & NUD_USABLE))
        return false;
    mnl_attr_for_each (attribute, &message.header, sizeof(*fixed)) {
        if (mnl_attr_get_type(attribute) == NDA_LLADDR &&
            mnl_attr_get_payload_len(attribute) == sizeof(*mac)) {
            memcpy(mac, mnl_attr_get_payload(attribute), sizeof(*mac));
            return true;
        }
    }
    return false;
}

bool netlink_use_neighbour(struct mnl_socket *socket, int index, const struct ip_address *address,
                           struct mac_address *mac)
{
    union message message;

    if (look_up(socket, index, address, mac))
        return true;
    about_neighbour(socket, &message, RTM_NEWNEIGH, index, address);
    return look_up(socket, index, address, mac);
}
