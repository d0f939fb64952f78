/* SPDX-License-Identifier: BSD-3-Clause */
/* tc. No filter is read: the kernel carries all that one may see. */
#include "lib/monitor/checks.h"
#include "lib/monitor/qdisc.h"
#include "lib/monitor/query.h"

#include <netinet/in.h>

#include <linux/if_ether.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

static void apply_filter(const struct nlmsghdr *message, void *context)
{
    struct scope *scope = context;
    const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
    uint16_t protocol = ntohs((uint16_t)TC_H_MIN(filter->tcm_info));

    if (protocol == ETH_P_ALL || protocol == (scope->family == AF_INET ? ETH_P_IP : ETH_P_IPV6))
        scope_touch_all(scope, arena_format("%s has a tc filter", scope->name));
}

static int apply_filters(struct scope *scope, uint32_t parent)
{
    union netlink_request request;
    struct tcmsg *header = netlink_begin(&request, RTM_GETTFILTER, NLM_F_DUMP, sizeof(*header));

    header->tcm_ifindex = (int)scope->index;
    header->tcm_parent = parent;
    return query_run(NETLINK_ROUTE, &request, apply_filter, scope);
}

static int apply_qdisc(struct scope *scope, const struct nlmsghdr *message)
{
    const struct tcmsg *qdisc = mnl_nlmsg_get_payload(message);
    struct attributes attributes = attributes_of(message, sizeof(*qdisc));

    if (qdisc->tcm_ifindex != (int)scope->index)
        return 0;
    if (!qdisc_only_queues(&attributes))
        scope_touch_all(scope, arena_format("%s has the qdisc %s", scope->name,
                                            attribute_text(attributes.at[TCA_KIND])));
    if (qdisc->tcm_parent != TC_H_CLSACT)
        return apply_filters(scope, qdisc->tcm_handle);

    int result = apply_filters(scope, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS));

    return result < 0 ? result : apply_filters(scope, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS));
}

int traffic_control_apply(struct scope *scope)
{
    struct messages qdiscs = {0};
    union netlink_request request;

    netlink_begin(&request, RTM_GETQDISC, NLM_F_DUMP, sizeof(struct tcmsg));

    int result = query_collect(NETLINK_ROUTE, &request, &qdiscs);

    for (size_t i = 0; i < qdiscs.count && result == 0; i++)
        result = apply_qdisc(scope, qdiscs.items[i]);
    return result;
}
