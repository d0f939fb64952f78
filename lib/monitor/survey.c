/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/survey.h"

#include "lib/monitor/cgroups.h"
#include "lib/monitor/checks.h"
#include "lib/monitor/query.h"
#include "lib/monitor/ruleset.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

enum { LOOPBACK = 1, FAMILIES = 2 };

struct findings {
    struct monitor_report *report;
    struct survey_needs needs;
    bool is_lenient;    /* for loopback alone, or for peers, which need no privilege */
    const char *of_all; /* why every flow is the kernel's */
    struct ruleset rulesets[FAMILIES];
};

static bool is_requested(const struct monitor_request *request, unsigned index)
{
    for (unsigned i = 0; i < MAX_PORTS; i++)
        if (request->indexes[i] == index)
            return true;
    return false;
}

struct address_reader {
    struct scope *scope;
    const struct monitor_request *request;
};

/* On loopback, udpdk also carries what is sent to the interfaces' addresses. */
static void add_address(const struct nlmsghdr *message, void *context)
{
    const struct address_reader *reader = context;
    struct scope *scope = reader->scope;
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    bits address = address_in(message);
    bool is_a_prefix = header->ifa_index == LOOPBACK && scope->family == AF_INET;

    if (header->ifa_family == scope->family &&
        (header->ifa_index == scope->index ||
         (scope->is_loopback &&
          (reader->request->is_for_peers || is_requested(reader->request, header->ifa_index)))))
        LIST_ADD(&scope->addresses,
                 range_of_prefix(address,
                                 is_a_prefix ? header->ifa_prefixlen : scope_address_bits(scope)));
}

static int read_addresses(struct scope *scope, const struct monitor_request *asked)
{
    union netlink_request request;
    struct ifaddrmsg *header = netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, sizeof(*header));

    header->ifa_family = (uint8_t)scope->family;

    int result =
        query_run(NETLINK_ROUTE, &request, add_address, &(struct address_reader){scope, asked});

    ranges_sort(&scope->addresses);
    return result;
}

static const char *unreadable(const struct findings *findings, const char *part, int result)
{
    if (result >= 0 ||
        (findings->is_lenient && (result == -EPERM || result == -EACCES || result == -ENOMEDIUM)))
        return NULL;
    if (result == -ENOMEDIUM)
        return arena_format("udpdk cannot read %s; mount cgroup2 at /sys/fs/cgroup", part);
    if (result == -EACCES)
        return arena_format("udpdk cannot read %s; that needs root, or CAP_DAC_READ_SEARCH", part);
    if (result == -E2BIG)
        return arena_format("%s has more rules than udpdk can follow", part);
    return arena_format("udpdk cannot read %s (%s)", part, strerror(-result));
}

static const char *programs_reason(const struct findings *findings, const char *place, int count)
{
    return count > 0 ? arena_format("a BPF program is attached to %s", place)
                     : unreadable(findings, arena_format("the BPF programs of %s", place), count);
}

static void touch_all_if(struct scope *scope, const char *reason)
{
    if (reason)
        scope_touch_all(scope, reason);
}

static void examine(struct findings *findings, const struct ruleset *ruleset, struct scope *scope)
{
    if (read_addresses(scope, &findings->report->request) < 0 || scope->addresses.count == 0)
        return;
    touch_all_if(scope, findings->of_all);
    touch_all_if(scope, programs_reason(findings, "the interface's tc hook",
                                        programs_on_interface(scope->index)));
    touch_all_if(scope, unreadable(findings, "tc", traffic_control_apply(scope)));
    touch_all_if(scope, unreadable(findings, "IPsec's policies", ipsec_apply(scope)));
    if (!scope->is_loopback) {
        bool needs_routes = ruleset->reads[FIELD_REVERSE_INDEX] ||
                            ruleset->reads[FIELD_REVERSE_PRESENT] ||
                            reverse_path_is_filtered(scope) > 0;

        findings->needs.routes |= needs_routes;
        touch_all_if(scope,
                     unreadable(findings, "the routes", reverse_path_apply(scope, needs_routes)));
    }
    ruleset_apply(ruleset, scope);
}

static uint8_t number_of(struct monitor_report *report, const char *reason)
{
    unsigned number = FIRST_TEXT_REASON;

    if (!reason)
        return REASON_MARTIAN;
    while (number < REPORT_REASONS - 1 && report->reasons[number][0] &&
           strncmp(report->reasons[number], reason, REASON_SIZE - 1) != 0)
        number++;
    snprintf(report->reasons[number], REASON_SIZE, "%s",
             number < REPORT_REASONS - 1 ? reason : "the host's policy may act on it");
    return (uint8_t)number;
}

static void write_address(__u64 halves[2], bits address, int family)
{
    if (family == AF_INET)
        address = (bits)0xffff << 32 | address >> 96;
    halves[0] = (uint64_t)(address >> 64);
    halves[1] = (uint64_t)address;
}

static void write_corner(struct host_flow *flow, const struct box *box, bool is_last, int family)
{
    bits values[AXES];

    for (enum axis axis = 0; axis < AXES; axis++)
        values[axis] = is_last ? box->on[axis].last : box->on[axis].first;
    write_address(flow->local, values[AXIS_LOCAL], family);
    write_address(flow->peer, values[AXIS_PEER], family);
    flow->port = (uint16_t)(values[AXIS_PORT] >> 112);
    flow->peer_port = (uint16_t)(values[AXIS_PEER_PORT] >> 112);
}

static struct host_range *add_range(struct host_table *table, const struct box *box, int family)
{
    struct host_range *range = &table->ranges[table->count++];

    write_corner(&range->first, box, false, family);
    write_corner(&range->last, box, true, family);
    return range;
}

/*
 * IPv4 comes first, and so hides the mapped addresses from IPv6's ranges. An address for which
 * there is no room stays with the kernel.
 */
static void write_scope(struct monitor_report *report, struct host_table *table,
                        const struct scope *scope, size_t room)
{
    struct box untouched = ALL_FLOWS;

    LIST_EACH (touch, &scope->touches) {
        struct host_range *range = add_range(table, &touch->box, scope->family);

        range->reason = number_of(report, touch->reason);
        range->is_outbound = touch->is_outbound;
    }
    for (size_t i = 0; i < scope->addresses.count && table->count < room; i++) {
        untouched.on[AXIS_LOCAL] = scope->addresses.items[i];
        add_range(table, &untouched, scope->family);
    }
}

static void fill_table(struct findings *findings, struct host_table *table, unsigned index,
                       bool is_raw)
{
    struct scope scopes[FAMILIES] = {0};

    for (unsigned i = 0; i < FAMILIES; i++) {
        const struct ruleset *ruleset = &findings->rulesets[i];

        scopes[i] = (struct scope){ruleset->family, index, .is_loopback = index == LOOPBACK,
                                   .is_raw = is_raw};
        if (if_indextoname(index, scopes[i].name))
            examine(findings, ruleset, &scopes[i]);
        table->tracks |= ruleset->reads[FIELD_CT_STATE];
        table->masquerades |= ruleset->masquerades && scopes[i].addresses.count > 0;
        table->records |=
            (ruleset->reads[FIELD_CT_STATE] || ruleset->masquerades) && !ruleset->has_notrack;
    }
    write_scope(findings->report, table, &scopes[0], HOST_TABLE_RANGES - scopes[1].touches.count);
    write_scope(findings->report, table, &scopes[1], HOST_TABLE_RANGES);
}

bool survey_has_links(const struct monitor_request *request)
{
    return memcmp(request->indexes, (uint32_t[MAX_PORTS]){0}, sizeof(request->indexes)) != 0;
}

struct survey_needs survey(struct monitor_report *report)
{
    struct findings findings = {
        .report = report,
        .is_lenient = !survey_has_links(&report->request) || report->request.is_for_peers,
    };

    memset(report->tables, 0, sizeof(report->tables));
    memset(report->raw_tables, 0, sizeof(report->raw_tables));
    memset(report->reasons, 0, sizeof(report->reasons));
    findings.of_all = programs_reason(&findings, "a member's cgroup", cgroups_count_programs());
    if (!findings.of_all)
        findings.of_all = programs_reason(&findings, "the socket look-up", programs_on_lookup());
    for (struct ruleset *each = findings.rulesets; each < findings.rulesets + FAMILIES; each++) {
        each->family = each == findings.rulesets ? AF_INET : AF_INET6;
        if (!findings.of_all)
            findings.of_all = unreadable(&findings, "nftables", nftables_read(each));
        if (!findings.of_all)
            findings.of_all = unreadable(&findings, "iptables-legacy", iptables_read(each));
        findings.needs.conntrack |= each->has_nat_chains;
    }
    for (unsigned i = 0; i < MAX_PORTS; i++) {
        unsigned index = report->request.indexes[i];

        if (index)
            fill_table(&findings, &report->tables[i], index, false);
        if (index && (report->request.own_ports & 1U << i))
            fill_table(&findings, &report->raw_tables[i], index, true);
    }
    if (report->request.has_loopback)
        fill_table(&findings, &report->tables[REPORT_LOOPBACK], LOOPBACK, false);
    arena_free_all();
    return findings.needs;
}

uint64_t survey_digest(const struct monitor_request *request)
{
    uint64_t digest = iptables_digest();

    digest = digest * 257 + (uint64_t)cgroups_count_programs();
    digest = digest * 257 + (uint64_t)programs_on_lookup();
    for (unsigned i = 0; i <= MAX_PORTS; i++) {
        unsigned index = i < MAX_PORTS ? request->indexes[i] : LOOPBACK;

        digest = digest * 257 + (uint64_t)(index ? programs_on_interface(index) : 0);
    }
    arena_free_all();
    return digest;
}
