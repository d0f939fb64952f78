/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/rtnl.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <string.h>

enum { MESSAGE_SIZE = 16384 };

struct mnl_socket *rtnl_open(void)
{
    return mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

void rtnl_close(struct mnl_socket *socket)
{
    if (socket)
        mnl_socket_close(socket);
}

static bool names_a_bond(const struct nlattr *kind)
{
    return strcmp(mnl_attr_get_str(kind), "bond") == 0 ||
           strcmp(mnl_attr_get_str(kind), "team") == 0;
}

static void read_kinds(const struct nlattr *info, struct rtnl_link *link)
{
    const struct nlattr *attribute;

    mnl_attr_for_each_nested (attribute, info) {
        if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
            link->is_bond = names_a_bond(attribute);
        else if (mnl_attr_get_type(attribute) == IFLA_INFO_SLAVE_KIND)
            link->is_in_bond = names_a_bond(attribute);
    }
}

static void read_xdp(const struct nlattr *xdp, struct rtnl_link *link)
{
    const struct nlattr *attribute;

    mnl_attr_for_each_nested (attribute, xdp) {
        if (mnl_attr_get_type(attribute) == IFLA_XDP_PROG_ID)
            link->xdp_program = mnl_attr_get_u32(attribute);
    }
}

static void read_link(const struct nlmsghdr *answer, struct rtnl_link *link)
{
    const struct nlattr *attribute;

    *link = (struct rtnl_link){0};
    mnl_attr_for_each (attribute, answer, sizeof(struct ifinfomsg)) {
        uint16_t type = mnl_attr_get_type(attribute);

        if (type == IFLA_MASTER)
            link->master = mnl_attr_get_u32(attribute);
        else if (type == IFLA_NUM_RX_QUEUES)
            link->rx_queues = mnl_attr_get_u32(attribute);
        else if (type == IFLA_LINKINFO)
            read_kinds(attribute, link);
        else if (type == IFLA_XDP)
            read_xdp(attribute, link);
    }
}

void rtnl_get_link(struct mnl_socket *socket, unsigned index, struct rtnl_link *link)
{
    union {
        struct nlmsghdr header;
        char bytes[MESSAGE_SIZE];
    } message;
    struct nlmsghdr *header = mnl_nlmsg_put_header(&message);
    struct ifinfomsg *fixed = mnl_nlmsg_put_extra_header(header, sizeof(*fixed));

    header->nlmsg_type = RTM_GETLINK;
    header->nlmsg_flags = NLM_F_REQUEST;
    fixed->ifi_index = (int)index;
    mnl_attr_put_u32(header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    if (!socket || mnl_socket_sendto(socket, header, header->nlmsg_len) < 0)
        return;

    /* The kernel has answered by the time the send returns. */
    int size = (int)mnl_socket_recvfrom(socket, &message, sizeof(message));

    if (size > 0 && mnl_nlmsg_ok(header, size) && header->nlmsg_type == RTM_NEWLINK)
        read_link(header, link);
}
