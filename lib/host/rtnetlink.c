/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/rtnetlink.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

static void read_route(const struct nlmsghdr *reply, void *context)
{
    struct kernel_route *route = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(reply);
    enum ip_family family = header->rtm_family == AF_INET ? FAMILY_IPV4 : FAMILY_IPV6;
    struct attributes all = attributes_of(reply, sizeof(*header));
    struct attributes metrics = attributes_in(all.at[RTA_METRICS]);

    route->kind = all.at[RTA_ENCAP] || all.at[RTA_VIA] ? ROUTE_OTHER
                  : header->rtm_type == RTN_LOCAL      ? ROUTE_LOCAL
                  : header->rtm_type == RTN_UNICAST    ? ROUTE_UNICAST
                                                       : ROUTE_OTHER;
    route->index = (int)attribute_u32(all.at[RTA_OIF]);
    route->mtu = attribute_u32(metrics.at[RTAX_MTU]);
    route->hop_limit = attribute_u32(metrics.at[RTAX_HOPLIMIT]);
    if (all.at[RTA_GATEWAY])
        route->gateway = ip_read(family, mnl_attr_get_payload(all.at[RTA_GATEWAY]));
    if (all.at[RTA_PREFSRC] && ip_is_any(&route->source))
        route->source = ip_read(family, mnl_attr_get_payload(all.at[RTA_PREFSRC]));
}

struct kernel_route netlink_route(struct netlink *netlink, const struct host_query *flow)
{
    const struct route_query *query = &flow->route;
    struct kernel_route route = {.source = query->source};
    union netlink_request request;
    struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));

    header->rtm_family = ip_is_v4(&query->destination) ? AF_INET : AF_INET6;
    header->rtm_tos = flow->tos;
    netlink_put_address(&request, RTA_DST, &query->destination);
    if (!ip_is_any(&query->source))
        netlink_put_address(&request, RTA_SRC, &query->source);
    if (query->index)
        mnl_attr_put_u32(&request.header, RTA_OIF, (uint32_t)query->index);
    mnl_attr_put_u8(&request.header, RTA_IP_PROTO, IPPROTO_UDP);
    mnl_attr_put_u16(&request.header, RTA_SPORT, flow->source_port);
    mnl_attr_put_u16(&request.header, RTA_DPORT, flow->port);
    netlink_query(netlink, &request, read_route, &route);

    struct ifreq interface = {.ifr_ifindex = route.index};

    if (route.kind == ROUTE_LOCAL && !route.mtu &&
        ioctl(netlink_fd(netlink), SIOCGIFNAME, &interface) == 0 &&
        ioctl(netlink_fd(netlink), SIOCGIFMTU, &interface) == 0)
        route.mtu = (unsigned)interface.ifr_mtu;
    return route;
}

static void read_rule(const struct nlmsghdr *rule, void *context)
{
    struct fib_rule_ports *ports = context;
    struct attributes all = attributes_of(rule, sizeof(struct fib_rule_hdr));

    ports->source |= all.at[FRA_SPORT_RANGE] != NULL;
    ports->destination |= all.at[FRA_DPORT_RANGE] != NULL;
}

struct fib_rule_ports netlink_fib_rule_ports(struct netlink *netlink)
{
    struct fib_rule_ports ports = {0};
    union netlink_request request;

    netlink_begin(&request, RTM_GETRULE, NLM_F_DUMP, sizeof(struct fib_rule_hdr));
    if (netlink_query(netlink, &request, read_rule, &ports) < 0)
        return (struct fib_rule_ports){true, true};
    return ports;
}
