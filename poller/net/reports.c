/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/reports.h"

#include "poller/base/random.h"
#include "poller/net/output.h"
#include "wire/icmp.h"
#include "wire/membership.h"

/* The defaults of RFC 3376, section 8. */
enum { REPEAT_WITHIN_MS = 1000, OLD_QUERIER_MS = 260000, IGMP_TOS = 0xc0 };

static bool is_reported(const struct group *group)
{
    return group->interface != INTERFACE_LOOPBACK && !group_is_all_hosts(&group->address) &&
           ip_scope(&group->address) >= SCOPE_LINK;
}

static unsigned version_on(const struct engine *engine, uint8_t interface, enum ip_family family)
{
    const struct old_querier *querier = &engine->shared->groups.queriers[interface][family];

    for (unsigned version = 1; version < MEMBERSHIP_VERSION; version++)
        if (querier->heard_at[version] &&
            within_ms(engine->now, querier->heard_at[version], OLD_QUERIER_MS))
            return version;
    return MEMBERSHIP_VERSION;
}

static void send_report(struct engine *engine, uint8_t interface,
                        const struct membership_report *report)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];
    struct rte_mbuf *mbuf = packet_alloc(engine->shared->pool);

    if (!mbuf) {
        drop(&engine->drops, DROP_NO_BUFFER, NULL);
        return;
    }

    struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);
    size_t length = membership_write_report(header, report);
    struct packet *packet = packet_of(mbuf);
    struct ip_address all_nodes = IPV6_ALL_NODES;
    bool is_v4 = ip_is_v4(&report->group);

    rte_pktmbuf_append(mbuf, (uint16_t)length);
    *packet = (struct packet){
        .source = interface_source_for(link, is_v4 ? &report->group : &all_nodes),
        .destination = membership_destination(report),
        .protocol = is_v4 ? IPPROTO_IGMP : IPPROTO_HOPOPTS,
        .ttl = 1,
        .tos = is_v4 ? IGMP_TOS : 0,
        .flags = PACKET_DONT_FRAGMENT,
    };
    icmp_seal(header,
              packet_sum(mbuf) + icmp_pseudo_sum(&packet->source, &packet->destination, length));
    if (is_v4) {
        output_ip_header(engine, mbuf, false);
        ipv4_add_router_alert(packet_push(mbuf, IPV4_ROUTER_ALERT_LENGTH));
    } else {
        ipv6_write_router_alert(packet_push(mbuf, IPV6_ROUTER_ALERT_LENGTH));
        output_ip_header(engine, mbuf, false);
    }

    struct mac_address mac = mac_from_multicast(&packet->destination);

    output_on_link(engine, link, &mac, is_v4 ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6, mbuf);
}

static void send_record(struct engine *engine, const struct group *group, enum record_type type,
                        const struct source_filter *list)
{
    unsigned version = version_on(engine, group->interface, ip_family_of(&group->address));

    send_report(
        engine, group->interface,
        &(struct membership_report){version, type, group->address, list->sources, list->count});
}

/* The sources that `a` lists and `b` does not. */
static struct source_filter subtract(const struct source_filter *a, const struct source_filter *b)
{
    struct source_filter rest = {0};

    for (unsigned i = 0; i < a->count; i++)
        if (filter_find(b, &a->sources[i]) < 0)
            rest.sources[rest.count++] = a->sources[i];
    return rest;
}

/* RFC 3376, section 5.1. */
static void send_change(struct engine *engine, const struct group *group)
{
    const struct source_filter *before = &group->before;
    const struct source_filter *now = &group->filter;
    unsigned version = version_on(engine, group->interface, ip_family_of(&group->address));

    if (version < MEMBERSHIP_VERSION) {
        bool is_in = filter_admits_any(now);

        if (is_in != filter_admits_any(before) && (is_in || version > 1))
            send_record(engine, group, is_in ? RECORD_TO_EXCLUDE : RECORD_TO_INCLUDE, now);
    } else if (before->excludes != now->excludes) {
        send_record(engine, group, now->excludes ? RECORD_TO_EXCLUDE : RECORD_TO_INCLUDE, now);
    } else {
        struct source_filter added = subtract(now, before);
        struct source_filter removed = subtract(before, now);

        if (added.count > 0)
            send_record(engine, group, now->excludes ? RECORD_BLOCK : RECORD_ALLOW, &added);
        if (removed.count > 0)
            send_record(engine, group, now->excludes ? RECORD_ALLOW : RECORD_BLOCK, &removed);
    }
}

/* The timers may run a period late, so that is taken off. */
static uint64_t random_time_within(const struct engine *engine, unsigned ms)
{
    return engine->now +
           ticks_from_ms(ms > TIMER_PERIOD_MS ? random_below(ms - TIMER_PERIOD_MS) : 0);
}

static void begin_reporting(struct engine *engine, struct group *group)
{
    const struct interface *link = &engine->shared->interfaces.entries[group->interface];

    /* A link that comes up later gets reports_announce(). */
    if (!is_reported(group) || engine->shared->ports[link->port].link != LINK_UP)
        return;
    send_change(engine, group);
    group->repeat_at = random_time_within(engine, REPEAT_WITHIN_MS);
}

void reports_change(struct engine *engine, struct group *group, const struct source_filter *filter)
{
    if (filter->excludes == group->filter.excludes && filter->count == group->filter.count &&
        subtract(filter, &group->filter).count == 0)
        return;
    /* Each change is told twice, and a new mode says all that the last change did. */
    if (group->repeat_at && filter->excludes == group->filter.excludes)
        send_change(engine, group);
    group->before = group->filter;
    group->filter = *filter;
    begin_reporting(engine, group);
}

void reports_announce(struct engine *engine, uint8_t interface)
{
    struct group_table *table = &engine->shared->groups;

    for (struct group *group = table->entries; group < table->entries + table->high_water;
         group++) {
        if (group->interface == interface && filter_admits_any(&group->filter)) {
            group->before = (struct source_filter){0};
            begin_reporting(engine, group);
        }
    }
}

/* Even a query for some sources is answered with all of the group's state, which covers it. */
static void plan_answers(struct engine *engine, uint8_t interface,
                         const struct membership_query *query)
{
    struct group_table *table = &engine->shared->groups;

    for (struct group *group = table->entries; group < table->entries + table->high_water;
         group++) {
        if (group->interface != interface || !filter_admits_any(&group->filter) ||
            !is_reported(group) || ip_family_of(&group->address) != ip_family_of(&query->group) ||
            !(ip_is_any(&query->group) || ip_equal(&query->group, &group->address)))
            continue;

        uint64_t time = random_time_within(engine, query->max_delay_ms);

        if (!group->answer_at || time < group->answer_at)
            group->answer_at = time;
    }
}

void reports_take_query(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    enum ip_family family = ip_family_of(&packet->source);
    struct membership_query query;

    /* RFC 3810, section 6.2. */
    if (!membership_parse_query(family, rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &query) ||
        (family == FAMILY_IPV6 && (packet->ttl != 1 || ip_scope(&packet->source) != SCOPE_LINK))) {
        drop(&engine->drops, DROP_QUERY_MALFORMED, mbuf);
        return;
    }
    if (query.version < MEMBERSHIP_VERSION)
        engine->shared->groups.queriers[packet->interface][family].heard_at[query.version] =
            engine->now;
    plan_answers(engine, packet->interface, &query);
    packet_free(mbuf);
}

void reports_run_timers(struct engine *engine)
{
    struct group_table *table = &engine->shared->groups;

    for (struct group *group = table->entries; group < table->entries + table->high_water;
         group++) {
        if (group->answer_at && group->answer_at <= engine->now) {
            group->answer_at = 0;
            if (filter_admits_any(&group->filter))
                send_record(engine, group,
                            group->filter.excludes ? RECORD_IS_EXCLUDE : RECORD_IS_INCLUDE,
                            &group->filter);
        }
        if (group->repeat_at && group->repeat_at <= engine->now) {
            group->repeat_at = 0;
            send_change(engine, group);
            groups_free_if_unused(group);
        }
    }
}
