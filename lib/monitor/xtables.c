/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/xtables.h"

#include <netinet/in.h>

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter/xt_CT.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_iprange.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_pkttype.h>
#include <linux/netfilter/xt_rpfilter.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <linux/rtnetlink.h>
#include <string.h>

/* A copy of an extension's data. Later revisions begin as these do. */
union data {
    struct xt_udp udp;
    struct xt_multiport_v1 multiport;
    struct xt_conntrack_mtinfo2 conntrack;
    struct xt_addrtype_info_v1 addrtype;
    struct xt_iprange_mtinfo iprange;
    struct xt_mark_mtinfo1 mark;
    struct xt_pkttype_info pkttype;
    struct xt_rpfilter_info rpfilter;
    struct xt_ct_target_info ct;
    struct nf_nat_ipv4_multi_range_compat old_nat;
    struct nf_nat_range nat;
    unsigned states;
};

struct match {
    struct ruleset *ruleset;
    struct tests *tests;
    union data data;
};

static union data data_of(const struct extension *extension)
{
    union data data;

    memset(&data, 0, sizeof(data));
    memcpy(&data, extension->data, extension->size < sizeof(data) ? extension->size : sizeof(data));
    return data;
}

static size_t address_size(const struct ruleset *ruleset)
{
    return ruleset->family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static void add_test(const struct match *match, enum field field, bits mask, struct ranges ranges,
                     bool is_negated)
{
    ruleset_test(match->ruleset, match->tests, (struct test){field, mask, ranges}, is_negated);
}

static void match_udp(const struct match *match)
{
    const struct xt_udp *udp = &match->data.udp;

    add_test(match, FIELD_SOURCE_PORT, prefix_bits(16),
             ranges_one(bits_of_port(udp->spts[0]), bits_of_port(udp->spts[1])),
             udp->invflags & XT_UDP_INV_SRCPT);
    add_test(match, FIELD_DESTINATION_PORT, prefix_bits(16),
             ranges_one(bits_of_port(udp->dpts[0]), bits_of_port(udp->dpts[1])),
             udp->invflags & XT_UDP_INV_DSTPT);
}

static void match_multiport(const struct match *match)
{
    const struct xt_multiport_v1 *list = &match->data.multiport;
    struct ranges ranges = {0};

    for (unsigned i = 0; i < list->count && i < XT_MULTI_PORTS; i++) {
        bits first = bits_of_port(list->ports[i]);

        i += list->pflags[i] && i + 1 < XT_MULTI_PORTS;
        LIST_ADD(&ranges, (struct range){first, bits_of_port(list->ports[i])});
    }
    add_test(match,
             list->flags == XT_MULTIPORT_SOURCE        ? FIELD_SOURCE_PORT
             : list->flags == XT_MULTIPORT_DESTINATION ? FIELD_DESTINATION_PORT
                                                       : FIELD_UNKNOWN,
             prefix_bits(16), ranges, list->invert);
}

/* The bits are nftables', but for the untracked state's. Translated flows are found otherwise. */
static void match_states(const struct match *match, unsigned states, unsigned untracked,
                         bool is_negated)
{
    uint32_t mask = (states & (NF_CT_STATE_UNTRACKED_BIT - 1)) |
                    (states & untracked ? NF_CT_STATE_UNTRACKED_BIT : 0);

    add_test(match, FIELD_CT_STATE, bits_of_u32(mask), ranges_one(0, 0), !is_negated);
}

static void match_state(const struct match *match)
{
    match_states(match, match->data.states, NF_CT_STATE_UNTRACKED_BIT, false);
}

static void match_conntrack(const struct match *match)
{
    const struct xt_conntrack_mtinfo2 *info = &match->data.conntrack;

    if (info->match_flags & XT_CONNTRACK_STATE)
        match_states(match, info->state_mask, XT_CONNTRACK_STATE_UNTRACKED,
                     info->invert_flags & XT_CONNTRACK_STATE);
    if (info->match_flags & ~(XT_CONNTRACK_STATE | XT_CONNTRACK_STATE_ALIAS))
        ruleset_test_unknown(match->tests);
}

static void match_types(const struct match *match, enum field field, unsigned types,
                        bool is_negated)
{
    struct ranges ranges = {0};

    for (unsigned type = 0; type <= RTN_MAX; type++)
        if (types & 1U << type)
            LIST_ADD(&ranges, (struct range){bits_of_u32(type), bits_of_u32(type)});
    if (types)
        add_test(match, field, prefix_bits(32), ranges, is_negated);
}

static void match_addrtype(const struct match *match)
{
    const struct xt_addrtype_info_v1 *info = &match->data.addrtype;

    if (info->flags & (XT_ADDRTYPE_LIMIT_IFACE_IN | XT_ADDRTYPE_LIMIT_IFACE_OUT)) {
        ruleset_test_unknown(match->tests);
        return;
    }
    match_types(match, FIELD_SOURCE_TYPE, info->source, info->flags & XT_ADDRTYPE_INVERT_SOURCE);
    match_types(match, FIELD_DESTINATION_TYPE, info->dest, info->flags & XT_ADDRTYPE_INVERT_DEST);
}

static void match_iprange(const struct match *match)
{
    const struct xt_iprange_mtinfo *info = &match->data.iprange;
    size_t size = address_size(match->ruleset);

    if (info->flags & IPRANGE_SRC)
        add_test(match, FIELD_SOURCE, prefix_bits(8 * size),
                 ranges_one(bits_from(&info->src_min, size), bits_from(&info->src_max, size)),
                 info->flags & IPRANGE_SRC_INV);
    if (info->flags & IPRANGE_DST)
        add_test(match, FIELD_DESTINATION, prefix_bits(8 * size),
                 ranges_one(bits_from(&info->dst_min, size), bits_from(&info->dst_max, size)),
                 info->flags & IPRANGE_DST_INV);
}

static void match_mark(const struct match *match)
{
    const struct xt_mark_mtinfo1 *info = &match->data.mark;

    ruleset_test_value(match->ruleset, match->tests, FIELD_ZERO, bits_of_u32(info->mask),
                       bits_of_u32(info->mark), info->invert);
}

static void match_pkttype(const struct match *match)
{
    const struct xt_pkttype_info *info = &match->data.pkttype;

    ruleset_test_value(match->ruleset, match->tests, FIELD_PACKET_TYPE, prefix_bits(8),
                       bits_from(&(uint8_t){(uint8_t)info->pkttype}, 1), info->invert);
}

static void match_rpfilter(const struct match *match)
{
    ruleset_test_value(match->ruleset, match->tests, FIELD_REVERSE_PRESENT, prefix_bits(8), 0,
                       !(match->data.rpfilter.flags & XT_RPFILTER_INVERT));
}

/* udpdk carries no datagram that has one. */
static void match_extension_header(const struct match *match)
{
    add_test(match, FIELD_ZERO, ALL_BITS, (struct ranges){0}, false);
}

bool xtables_match(struct ruleset *ruleset, struct tests *tests, const struct extension *match)
{
    static const struct {
        const char *name;
        unsigned first_revision;
        unsigned last_revision;
        void (*add)(const struct match *match);
    } known[] = {
        {"addrtype", 1, 1, match_addrtype},
        {"comment", 0, 0, NULL},
        {"conntrack", 2, 3, match_conntrack},
        {"dst", 0, 0, match_extension_header},
        {"hbh", 0, 0, match_extension_header},
        {"iprange", 1, 1, match_iprange},
        {"mark", 1, 1, match_mark},
        {"multiport", 1, 1, match_multiport},
        {"pkttype", 0, 0, match_pkttype},
        {"rpfilter", 0, 0, match_rpfilter},
        {"rt", 0, 0, match_extension_header},
        {"state", 0, 0, match_state},
        {"udp", 0, 0, match_udp},
    };

    for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++) {
        if (strcmp(match->name, known[i].name) != 0 || match->revision < known[i].first_revision ||
            match->revision > known[i].last_revision)
            continue;
        if (known[i].add)
            known[i].add(&(struct match){ruleset, tests, data_of(match)});
        return true;
    }
    ruleset_test_unknown(tests);
    /* These record packets in state that other rules match on. */
    return strcmp(match->name, "recent") != 0 && strcmp(match->name, "socket") != 0 &&
           strcmp(match->name, "connlabel") != 0;
}

static struct nf_nat_range nat_range_of(const struct ruleset *ruleset,
                                        const struct extension *target)
{
    union data data = data_of(target);
    const struct nf_nat_ipv4_range *old = data.old_nat.range;

    if (ruleset->family != AF_INET || target->revision > 0)
        return data.nat;
    return (struct nf_nat_range){old->flags, {{old->min_ip}}, {{old->max_ip}}, old->min, old->max};
}

static void add_dnat(struct ruleset *ruleset, struct chain *chain, struct dnat dnat,
                     const struct extension *target)
{
    struct nf_nat_range range = nat_range_of(ruleset, target);
    size_t size = address_size(ruleset);

    dnat.addresses = (struct range){0, ALL_BITS};
    dnat.is_redirect = strcmp(target->name, "REDIRECT") == 0;
    if ((range.flags & NF_NAT_RANGE_MAP_IPS) && !dnat.is_redirect)
        dnat.addresses = (struct range){bits_from(&range.min_addr, size),
                                        bits_from(&range.max_addr, size) | ~prefix_bits(8 * size)};
    dnat.keeps_port =
        !(range.flags & (NF_NAT_RANGE_PROTO_SPECIFIED | NF_NAT_RANGE_PROTO_RANDOM_ALL));
    dnat.ports = (struct range){0, ALL_BITS};
    if (range.flags & NF_NAT_RANGE_PROTO_SPECIFIED)
        dnat.ports = (struct range){bits_from(&range.min_proto, 2),
                                    bits_from(&range.max_proto, 2) | ~prefix_bits(16)};
    chain_add_dnat(ruleset, chain, dnat);
}

void xtables_target(struct ruleset *ruleset, struct chain *chain, struct tests tests,
                    const struct extension *target)
{
    const char *name = target->name;

    if (strcmp(name, "NOTRACK") == 0 ||
        (strcmp(name, "CT") == 0 && (data_of(target).ct.flags & XT_CT_NOTRACK))) {
        ruleset->has_notrack = true;
        return;
    }

    bool logs = strcmp(name, "LOG") == 0 || strcmp(name, "NFLOG") == 0;
    const char *reason =
        chain_touch(chain, tests, logs ? "log" : arena_format("apply %s to", name));

    ruleset->masquerades |=
        strcmp(name, "MASQUERADE") == 0 ||
        (strcmp(name, "SNAT") == 0 && (nat_range_of(ruleset, target).flags & NF_NAT_RANGE_MAP_IPS));
    if (strcmp(name, "DNAT") == 0 || strcmp(name, "REDIRECT") == 0 || strcmp(name, "NETMAP") == 0)
        add_dnat(ruleset, chain, (struct dnat){.tests = tests, .reason = reason}, target);
}
