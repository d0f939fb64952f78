/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/query.h"

#include <errno.h>
#include <linux/if_addr.h>
#include <string.h>

int query_run(int bus, const union netlink_request *request, netlink_visitor *visit, void *context)
{
    static struct netlink *sockets[MAX_LINKS];

    if (!sockets[bus] && !(sockets[bus] = netlink_open(bus, NULL)))
        return -errno;
    return netlink_query(sockets[bus], request, visit, context);
}

static void keep(const struct nlmsghdr *message, void *context)
{
    struct messages *messages = context;

    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers. */
    LIST_ADD(messages, memcpy(arena_alloc(message->nlmsg_len), message, message->nlmsg_len));
}

int query_collect(int bus, const union netlink_request *request, struct messages *messages)
{
    return query_run(bus, request, keep, messages);
}

bits attribute_bits(const struct nlattr *attribute)
{
    return attribute
               ? bits_from(mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute))
               : 0;
}

bits address_in(const struct nlmsghdr *message)
{
    struct attributes address = attributes_of(message, sizeof(struct ifaddrmsg));

    return attribute_bits(address.at[address.at[IFA_LOCAL] ? IFA_LOCAL : IFA_ADDRESS]);
}
