/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/conntrack.h"

#include "lib/monitor/query.h"

#include <netinet/in.h>

#include <linux/filter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <string.h>

struct reader {
    struct monitor_report *report;
    void (*tell)(const struct host_flow *flow);
};

struct mnl_socket *conntrack_listen(void)
{
    /* Passes a message whose status has a bit of NAT's. */
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_IMM, NLMSG_SPACE(sizeof(struct nfgenmsg))),
        BPF_STMT(BPF_LDX | BPF_IMM, CTA_STATUS),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_AD_OFF + SKF_AD_NLATTR),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, sizeof(struct nlattr)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, IPS_NAT_MASK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {MNL_ARRAY_SIZE(code), code};
    struct mnl_socket *socket =
        query_listen(NETLINK_NETFILTER, (const int[]){NFNLGRP_CONNTRACK_NEW, 0});

    if (socket)
        setsockopt(mnl_socket_get_fd(socket), SOL_SOCKET, SO_ATTACH_FILTER, &filter,
                   sizeof(filter));
    return socket;
}

static void read_address(__u64 halves[2], const struct nlattr *v4, const struct nlattr *v6)
{
    bits address = v4 ? (bits)0xffff << 32 | attribute_be32(v4) : attribute_bits(v6);

    halves[0] = (uint64_t)(address >> 64);
    halves[1] = (uint64_t)address;
}

static bool has_address(const struct monitor_report *report, const __u64 address[2])
{
    for (const struct host_table *table = report->tables; table <= report->tables + REPORT_LOOPBACK;
         table++)
        for (const struct host_range *range = table->ranges; range < table->ranges + table->count;
             range++)
            if (range->reason == REASON_NONE && host_address_at_most(range->first.local, address) &&
                host_address_at_most(address, range->last.local))
                return true;
    return false;
}

static void add_tuple(const struct reader *reader, const struct nlattr *nest)
{
    struct attributes tuple = attributes_in(nest);
    struct attributes ip = attributes_in(tuple.at[CTA_TUPLE_IP]);
    struct attributes l4 = attributes_in(tuple.at[CTA_TUPLE_PROTO]);
    struct host_flow flow = {.port = (uint16_t)(attribute_bits(l4.at[CTA_PROTO_SRC_PORT]) >> 112),
                             .peer_port =
                                 (uint16_t)(attribute_bits(l4.at[CTA_PROTO_DST_PORT]) >> 112)};

    read_address(flow.local, ip.at[CTA_IP_V4_SRC], ip.at[CTA_IP_V6_SRC]);
    read_address(flow.peer, ip.at[CTA_IP_V4_DST], ip.at[CTA_IP_V6_DST]);

    uint32_t slot = host_flow_slot(&flow);

    if (attribute_bits(l4.at[CTA_PROTO_NUM]) >> 120 != IPPROTO_UDP ||
        reader->report->translated[slot] ||
        (!has_address(reader->report, flow.local) && !has_address(reader->report, flow.peer)))
        return;
    reader->report->translated[slot] = 1;
    if (reader->tell)
        reader->tell(&flow);
}

static void add_connection(const struct nlmsghdr *message, void *reader)
{
    struct attributes connection = attributes_of(message, sizeof(struct nfgenmsg));

    if (attribute_be32(connection.at[CTA_STATUS]) & IPS_NAT_MASK) {
        add_tuple(reader, connection.at[CTA_TUPLE_REPLY]);
        add_tuple(reader, connection.at[CTA_TUPLE_ORIG]);
    }
}

void conntrack_read_all(struct monitor_report *report)
{
    union request request;

    memset(report->translated, 0, sizeof(report->translated));
    query_begin(&request, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, true,
                sizeof(struct nfgenmsg));
    query_run(NETLINK_NETFILTER, &request, add_connection, &(struct reader){report, NULL});
}

bool conntrack_read_news(struct mnl_socket *socket, struct monitor_report *report,
                         void (*tell)(const struct host_flow *flow))
{
    return query_drain(socket, add_connection, &(struct reader){report, tell});
}
