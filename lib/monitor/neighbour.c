/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/neighbour.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

/* The kernel has an address, and will find out by itself if that goes wrong. */
enum { NUD_IN_USE = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP };

struct reply {
    struct mac_address mac;
    uint16_t state; /* zero if it has no address */
};

static void read_neighbour(const struct nlmsghdr *message, void *context)
{
    struct reply *reply = context;
    const struct ndmsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *mac = attributes_of(message, sizeof(*header)).at[NDA_LLADDR];

    if (mac && mnl_attr_get_payload_len(mac) == sizeof(reply->mac)) {
        memcpy(&reply->mac, mnl_attr_get_payload(mac), sizeof(reply->mac));
        reply->state = header->ndm_state;
    }
}

static struct reply query(struct netlink *netlink, uint16_t type, int index,
                          const struct ip_address *address)
{
    union netlink_request request;
    struct reply reply = {0};
    struct ndmsg *header = netlink_begin(
        &request, type, type == RTM_NEWNEIGH ? NLM_F_CREATE | NLM_F_ACK : 0, sizeof(*header));

    header->ndm_family = ip_is_v4(address) ? AF_INET : AF_INET6;
    header->ndm_ifindex = index;
    header->ndm_flags = type == RTM_NEWNEIGH ? NTF_USE : 0;
    netlink_put_address(&request, NDA_DST, address);
    netlink_query(netlink, &request, read_neighbour, &reply);
    return reply;
}

void netlink_use_neighbour(struct netlink *netlink, int index, const struct ip_address *address)
{
    query(netlink, RTM_NEWNEIGH, index, address);
}

int netlink_find_neighbour(struct netlink *netlink, int index, const struct ip_address *address,
                           struct kernel_neighbour *found)
{
    struct reply reply = query(netlink, RTM_GETNEIGH, index, address);

    if (!(reply.state & NUD_IN_USE)) {
        netlink_use_neighbour(netlink, index, address);
        reply = query(netlink, RTM_GETNEIGH, index, address);
    }
    *found = (struct kernel_neighbour){reply.mac, reply.state & NUD_STALE};
    return reply.state & (NUD_IN_USE | NUD_STALE) ? 0 : -EHOSTUNREACH;
}
