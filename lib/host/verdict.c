/* SPDX-License-Identifier: BSD-3-Clause */
/* What the host's policy says of a flow or a socket. A reason is never freed. */
#include "lib/host/fallback.h"
#include "lib/host/state.h"

static const char *text_of(const struct policy_view *policy, unsigned reason)
{
    if (reason == REASON_NONE)
        return NULL;
    if (reason >= FIRST_TEXT_REASON)
        return fallback_intern(policy->reasons[reason % REPORT_REASONS]);
    return reason == REASON_MARTIAN ? "its peer's address is one of this host's"
                                    : "udpdk has yet to read the host's policy for its address";
}

const char *policy_block_reason(const struct policy_view *policy, const struct host_table *table,
                                struct endpoint local, struct endpoint peer)
{
    struct host_flow first = flow_between(local, peer);
    struct host_flow last = first;

    last.port = local.port ? first.port : UINT16_MAX;
    last.peer_port = peer.port ? first.peer_port : UINT16_MAX;
    for (const struct host_range *range = table->ranges; range < table->ranges + table->count;
         range++)
        if (host_flow_at_most(&first, &range->last) && host_flow_at_most(&range->first, &last) &&
            (range->is_outbound || range->reason == REASON_NONE))
            return text_of(policy, range->reason);
    return NULL;
}

const char *verdict_on_flow(unsigned table, struct endpoint local, struct endpoint peer)
{
    const struct policy_view *policy = host.policy;
    struct host_flow flow = flow_between(local, peer);
    struct host_flow back = flow_between(peer, local);
    uint32_t slot = host_flow_slot(&flow);
    const char *reason = text_of(policy, host_table_reason(&policy->tables[table], &flow));

    /* Within the host, a datagram passes the rules of both ends. */
    if (!reason && table == REPORT_LOOPBACK)
        reason = text_of(policy, host_table_reason(&policy->tables[table], &back));
    if (!reason && !policy->bypasses[table] && load_relaxed(&host.view->translated[slot]))
        reason = "conntrack applies NAT to it";
    if (!reason && policy->tables[table].tracks && load_relaxed(&host.view->has_errors[slot]))
        reason = "it has had an ICMP error, which the firewall must find in conntrack";
    return reason;
}

const char *verdict_on_socket(unsigned port, struct endpoint local)
{
    enum ip_family family = ip_family_of(&local.address);
    struct ip_address highest = family == FAMILY_IPV4 ? ip_from_v4(UINT32_MAX)
                                                      : (struct ip_address){UINT64_MAX, UINT64_MAX};
    struct host_flow first = flow_between(local, (struct endpoint){ip_any(family), 0});
    struct host_flow last = flow_between(local, (struct endpoint){highest, UINT16_MAX});
    const struct host_table *table = &host.policy->tables[port];

    for (const struct host_range *range = table->ranges; range < table->ranges + table->count;
         range++)
        if (host_flow_at_most(&range->first, &first) && host_flow_at_most(&last, &range->last))
            return text_of(host.policy, range->reason);
    return NULL;
}

void verdict_record_flow(unsigned port, struct endpoint local, struct endpoint peer, bool is_sent)
{
    const struct host_table *table = &host.policy->tables[port];
    struct flow_record record = {flow_between(local, peer), (uint8_t)port, is_sent};
    uint64_t key = host_flow_key(&record.flow);
    uint32_t entry = (uint32_t)key | (uint8_t)(load_relaxed(&host.view->epoch) * MAX_PORTS + port);
    uint32_t *recorded = &host.recorded[host_key_slot(key)];

    if ((table->masquerades || (table->records && is_sent)) && *recorded != entry) {
        *recorded = entry;
        mailbox_put(MAILBOX(host.view->flows), &record, sizeof(record));
    }
}

void host_record_received(struct endpoint local, struct endpoint peer)
{
    if (!host.view || !load_relaxed(&host.view->masquerades))
        return;
    host_lock();
    for (unsigned port = 0; port < MAX_PORTS; port++)
        verdict_record_flow(port, local, peer, false);
    host_unlock();
}
