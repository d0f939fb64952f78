/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/conntrack.h"

#include "lib/monitor/query.h"

#include <netinet/in.h>

#include <endian.h>
#include <linux/filter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <string.h>

/* Linux's timeout for an unreplied flow. The library renews an entry every 10 s. */
enum { ENTRY_SECONDS = 30, ENTRY_MESSAGE_SIZE = 192 };

struct reader {
    struct monitor_report *report;
    void (*notify)(const struct host_flow *flow);
};

struct netlink *conntrack_listen(void)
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
    struct netlink *socket =
        netlink_open(NETLINK_NETFILTER, (const int[]){NFNLGRP_CONNTRACK_NEW, 0});

    if (socket)
        setsockopt(netlink_fd(socket), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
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
    if (reader->notify)
        reader->notify(&flow);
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
    memset(report->translated, 0, sizeof(report->translated));
    /* From Linux 5.15 the kernel picks those with the bit, which is quick in a large table too. */
    for (uint32_t bit = IPS_SRC_NAT; bit <= IPS_DST_NAT; bit <<= 1) {
        union netlink_request request;

        netlink_begin(&request, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET, NLM_F_DUMP,
                      sizeof(struct nfgenmsg));
        mnl_attr_put_u32(&request.header, CTA_STATUS, htonl(bit));
        query_run(NETLINK_NETFILTER, &request, add_connection, &(struct reader){report, NULL});
    }
}

int conntrack_read_events(struct netlink *socket, struct monitor_report *report,
                          void (*notify)(const struct host_flow *flow))
{
    return netlink_drain(socket, add_connection, &(struct reader){report, notify});
}

static bool is_ipv4(const __u64 address[2])
{
    return address[0] == 0 && address[1] >> 32 == UINT16_MAX;
}

static void put_address(struct nlmsghdr *message, bool is_source, const __u64 address[2])
{
    uint64_t bytes[] = {htobe64(address[0]), htobe64(address[1])};

    if (is_ipv4(address))
        mnl_attr_put_u32(message, is_source ? CTA_IP_V4_SRC : CTA_IP_V4_DST,
                         htonl((uint32_t)address[1]));
    else
        mnl_attr_put(message, is_source ? CTA_IP_V6_SRC : CTA_IP_V6_DST, sizeof(bytes), bytes);
}

static void put_tuple(struct nlmsghdr *message, const struct host_flow *flow, bool is_outbound)
{
    struct nlattr *tuple =
        mnl_attr_nest_start(message, is_outbound ? CTA_TUPLE_ORIG : CTA_TUPLE_REPLY);
    struct nlattr *part = mnl_attr_nest_start(message, CTA_TUPLE_IP);

    put_address(message, is_outbound, flow->local);
    put_address(message, !is_outbound, flow->peer);
    mnl_attr_nest_end(message, part);
    part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
    mnl_attr_put_u8(message, CTA_PROTO_NUM, IPPROTO_UDP);
    mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT,
                     htons(is_outbound ? flow->port : flow->peer_port));
    mnl_attr_put_u16(message, CTA_PROTO_DST_PORT,
                     htons(is_outbound ? flow->peer_port : flow->port));
    mnl_attr_nest_end(message, part);
    mnl_attr_nest_end(message, tuple);
}

/* Returns the message's size. */
static size_t write_entry(void *to, const struct host_flow *flow)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(to);
    struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

    message->nlmsg_type = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_NEW;
    message->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE;
    header->nfgen_family = is_ipv4(flow->local) ? AF_INET : AF_INET6;
    put_tuple(message, flow, true);
    put_tuple(message, flow, false);
    mnl_attr_put_u32(message, CTA_TIMEOUT, htonl(ENTRY_SECONDS));
    return message->nlmsg_len;
}

static bool is_to_be_recorded(const struct monitor_report *report, const struct host_flow *flow)
{
    for (const struct host_table *table = report->tables; table < report->tables + MAX_PORTS;
         table++)
        if (table->records && host_table_reason(table, flow) == REASON_NONE)
            return true;
    return false;
}

/* Nobody reads the socket: only refusals come back, as when the table is full. */
void conntrack_record(const struct monitor_report *report, const struct monitor_command *command)
{
    static uint32_t batch[COMMAND_FLOWS * ENTRY_MESSAGE_SIZE / sizeof(uint32_t)];
    static struct netlink *socket;
    size_t size = 0;

    for (size_t i = 0; i < command->count; i++)
        if (is_to_be_recorded(report, &command->flows[i]))
            size += write_entry((char *)batch + size, &command->flows[i]);
    if (size > 0 && !socket)
        socket = netlink_open(NETLINK_NETFILTER, NULL);
    if (size > 0 && socket)
        send(netlink_fd(socket), batch, size, 0);
}
