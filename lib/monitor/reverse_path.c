/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which source addresses the kernel accepts. The prefixes of all routes and rules cut the addresses
 * into intervals that are routed alike, and the kernel is asked about one address of each.
 */
#include "lib/monitor/checks.h"
#include "lib/monitor/query.h"

#include <linux/fib_rules.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>

enum { MAX_EDGES = 4096 };

enum filter { FILTER_OFF, FILTER_STRICT, FILTER_LOOSE };

struct routes {
    struct scope *scope;
    struct LIST_OF(bits) edges; /* the first address of each interval */
    bool goes_by_source;        /* some route or rule does */
    bool goes_by_more;          /* some rule looks at more than the addresses */
};

static void read_filter(const struct nlmsghdr *message, void *context)
{
    uint32_t value =
        attribute_u32(attributes_of(message, sizeof(struct netconfmsg)).at[NETCONFA_RP_FILTER]);
    uint32_t *highest = context;

    *highest = value > *highest ? value : *highest;
}

int reverse_path_is_filtered(const struct scope *scope)
{
    const uint32_t indexes[] = {(uint32_t)NETCONFA_IFINDEX_ALL, scope->index};
    uint32_t highest = FILTER_OFF;
    int result = 0;

    for (size_t i = 0; i < 2 && result == 0 && scope->family == AF_INET; i++) {
        union netlink_request request;
        struct netconfmsg *header = netlink_begin(&request, RTM_GETNETCONF, 0, sizeof(*header));

        header->ncm_family = AF_INET;
        mnl_attr_put_u32(&request.header, NETCONFA_IFINDEX, indexes[i]);
        result = query_run(NETLINK_ROUTE, &request, read_filter, &highest);
    }
    return result < 0 ? result : highest > FILTER_STRICT ? FILTER_LOOSE : (int)highest;
}

static void add_edges(struct routes *routes, struct range range)
{
    if (routes->edges.count > MAX_EDGES)
        return;
    LIST_ADD(&routes->edges, range.first);
    LIST_ADD(&routes->edges, range.last + 1);
}

static void refuse(struct scope *scope, struct range local, struct range peers, const char *reason)
{
    struct box box = ALL_FLOWS;

    box.on[AXIS_LOCAL] = local;
    box.on[AXIS_PEER] = peers;
    scope_touch(scope, box, false, reason);
}

static void add_route(const struct nlmsghdr *message, void *context)
{
    struct routes *routes = context;
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    bits destination = attribute_bits(attributes_of(message, sizeof(*header)).at[RTA_DST]);

    add_edges(routes, range_of_prefix(destination, header->rtm_dst_len));
    routes->goes_by_source |= header->rtm_src_len > 0;
}

static void add_rule(const struct nlmsghdr *message, void *context)
{
    struct routes *routes = context;
    const struct fib_rule_hdr *header = mnl_nlmsg_get_payload(message);
    struct attributes rule = attributes_of(message, sizeof(*header));

    add_edges(routes, range_of_prefix(attribute_bits(rule.at[FRA_DST]), header->dst_len));
    routes->goes_by_source |= header->src_len > 0;
    routes->goes_by_more |= header->tos || rule.at[FRA_IP_PROTO] || rule.at[FRA_SPORT_RANGE] ||
                            rule.at[FRA_DPORT_RANGE] || rule.at[FRA_UID_RANGE];
}

/* Rules begin with a header like that of routes. */
static int dump(uint16_t type, const struct scope *scope, netlink_visitor *visit, void *context)
{
    union netlink_request request;
    struct rtmsg *header = netlink_begin(&request, type, NLM_F_DUMP, sizeof(*header));

    header->rtm_family = (uint8_t)scope->family;
    return query_run(NETLINK_ROUTE, &request, visit, context);
}

static void put_address(union netlink_request *request, uint16_t type, bits address, size_t size)
{
    uint8_t bytes[sizeof(address)];

    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(address >> (120 - 8 * i));
    mnl_attr_put(&request->header, type, size, bytes);
}

static void read_interface(const struct nlmsghdr *message, void *index)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);

    if (header->rtm_type == RTN_UNICAST)
        *(uint32_t *)index = attribute_u32(attributes_of(message, sizeof(*header)).at[RTA_OIF]);
}

/* Zero if the peer has no unicast route. */
static uint32_t interface_towards(const struct scope *scope, bits local, bits peer)
{
    union netlink_request request;
    struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));
    uint32_t index = 0;

    /* netfilter's look-up goes by the interface that a link-local peer arrives on. */
    if (scope->family == AF_INET6 && peer >> 118 == 0xfe80 >> 6)
        return scope->index;
    header->rtm_family = (uint8_t)scope->family;
    put_address(&request, RTA_DST, peer, scope_address_bits(scope) / 8);
    put_address(&request, RTA_SRC, local, scope_address_bits(scope) / 8);
    query_run(NETLINK_ROUTE, &request, read_interface, &index);
    return index;
}

static int compare_bits(const void *left, const void *right)
{
    return (*(const bits *)left > *(const bits *)right) -
           (*(const bits *)left < *(const bits *)right);
}

static void probe(const struct routes *routes, struct range local, enum filter filter)
{
    struct scope *scope = routes->scope;
    bool is_provable = !routes->goes_by_more && routes->edges.count <= MAX_EDGES;

    for (size_t i = 0; i < routes->edges.count; i++) {
        bits next = i + 1 < routes->edges.count ? routes->edges.items[i + 1] : 0;
        struct range peers = {routes->edges.items[i], next - 1};

        if (i + 1 < routes->edges.count && next == peers.first)
            continue;

        /* The first may be the unspecified address, and the last the broadcast address. */
        uint32_t index = is_provable
                             ? interface_towards(scope, local.first,
                                                 peers.first + (peers.last - peers.first) / 4)
                             : 0;

        if (index != scope->index)
            LIST_ADD(&scope->not_routed_here, peers);
        if (filter != FILTER_OFF && (filter == FILTER_STRICT ? index != scope->index : index == 0))
            refuse(scope, routes->goes_by_source ? local : (struct range){0, ALL_BITS}, peers,
                   is_provable
                       ? "rp_filter finds no route back to its peer"
                       : "rp_filter is on, with more routes or rules than udpdk can follow");
    }
}

static void probe_from_each_address(const struct routes *routes, enum filter filter)
{
    /* Addresses that follow each other are one range. */
    LIST_EACH (range, &routes->scope->addresses) {
        for (struct range one = {0, range->first - 1}; one.last != range->last;) {
            one = range_of_prefix(one.last + 1, scope_address_bits(routes->scope));
            probe(routes, one, filter);
            if (!routes->goes_by_source)
                return;
        }
    }
}

static void refuse_own_address(const struct nlmsghdr *message, void *context)
{
    struct scope *scope = context;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    bits value = address_in(message);

    /* The XDP program knows the interface's own, and the engine those of loopback. */
    if (header->ifa_family == scope->family && header->ifa_index != scope->index &&
        header->ifa_scope < RT_SCOPE_LINK)
        refuse(scope, (struct range){0, ALL_BITS},
               range_of_prefix(value, scope_address_bits(scope)), NULL);
}

int reverse_path_apply(struct scope *scope, bool needs_routes)
{
    struct routes routes = {.scope = scope};
    int filter = reverse_path_is_filtered(scope);
    int result = filter < 0 ? filter : dump(RTM_GETADDR, scope, refuse_own_address, scope);

    if (result < 0 || !needs_routes)
        return result;
    /* Addresses that the kernel routes in ways of its own, and that no peer has. */
    add_edges(&routes, range_of_prefix(0, 8));
    add_edges(&routes, scope->family == AF_INET ? range_of_prefix((bits)0xe0 << 120, 4)
                                                : range_of_prefix((bits)0xfe80 << 112, 10));
    result = dump(RTM_GETROUTE, scope, add_route, &routes);
    if (result == 0)
        result = dump(RTM_GETRULE, scope, add_rule, &routes);
    qsort(routes.edges.items, routes.edges.count, sizeof(bits), compare_bits);
    if (result == 0)
        probe_from_each_address(&routes, (enum filter)filter);
    ranges_sort(&scope->not_routed_here);
    return result;
}
