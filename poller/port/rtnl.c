/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/rtnl.h"

#include <linux/rtnetlink.h>
#include <string.h>

static bool names_a_bond(const struct nlattr *kind)
{
    return strcmp(attribute_text(kind), "bond") == 0 || strcmp(attribute_text(kind), "team") == 0;
}

static void read_link(const struct nlmsghdr *reply, void *link)
{
    struct attributes all = attributes_of(reply, sizeof(struct ifinfomsg));
    struct attributes info = attributes_in(all.at[IFLA_LINKINFO]);

    *(struct rtnl_link *)link = (struct rtnl_link){
        .is_virtual = info.at[IFLA_INFO_KIND] != NULL,
        .is_bond = names_a_bond(info.at[IFLA_INFO_KIND]),
        .is_in_bond = names_a_bond(info.at[IFLA_INFO_SLAVE_KIND]),
        .master = attribute_u32(all.at[IFLA_MASTER]),
        .rx_queues = attribute_u32(all.at[IFLA_NUM_RX_QUEUES]),
        .xdp_program = attribute_u32(attributes_in(all.at[IFLA_XDP]).at[IFLA_XDP_PROG_ID]),
    };
}

void rtnl_get_link(struct netlink *netlink, unsigned index, struct rtnl_link *link)
{
    union netlink_request request;
    struct ifinfomsg *header = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*header));

    header->ifi_index = (int)index;
    mnl_attr_put_u32(&request.header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    netlink_query(netlink, &request, read_link, link);
}
