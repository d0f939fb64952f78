/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/verdict.h"

#include "apps/common/timing.h"
#include "apps/upf/pools.h"
#include "apps/upf/router.h"
#include "apps/upf/usage.h"

#include <udpdk/gtpu.h>

static bool passes_filters(const struct session *session, const struct pdr *pdr,
                           const struct user_packet *packet)
{
    const struct rule *rule;

    EACH_RULE (rule, session, pdr->filters)
        if (filter_matches(&rule->filter, packet, pdr->direction))
            return true;
    return !pdr->filters;
}

/* The matching PDR with the lowest precedence value, or NULL. */
static const struct rule *detect(const struct session *session, struct arrival arrival,
                                 const struct user_packet *packet)
{
    const struct rule *best = NULL;
    const struct rule *rule;

    EACH_RULE (rule, session, arrival.teid ? session->tunnel_pdrs : session->n6_pdrs) {
        const struct pdr *pdr = &rule->pdr;

        /* A packet from N6 has no QFI yet. */
        if (pdr->teid == arrival.teid && (!best || pdr->precedence < best->pdr.precedence) &&
            (!pdr->qfis || !arrival.teid ||
             ((arrival.container & UDPDK_GTPU_HAS_QFI) && (pdr->qfis >> arrival.qfi & 1))) &&
            passes_filters(session, pdr, packet))
            best = rule;
    }
    return best;
}

static bool is_behind_the_ue(const struct session *session, int family, const uint8_t *address)
{
    const struct rule *rule;

    EACH_RULE (rule, session, rules_of_kind(session, RULE_ROUTE))
        if (prefix_has(&rule->route.prefix, family, address))
            return true;
    return false;
}

static bool is_the_ues(const struct session *session, int family, const uint8_t *address)
{
    uint64_t own = family == AF_INET ? session->ue4 : session->ue6;

    return (own && table_ue_key(family, address) == own) ||
           is_behind_the_ue(session, family, address);
}

/* As that of a router solicitation or a DHCP request, which the SMF answers. */
static bool is_without_an_address(const struct user_packet *packet)
{
    static const struct prefix link_local = {{0xfe, 0x80}, 10, AF_INET6};

    return table_ue_key(packet->family, packet->source) == 0 ||
           prefix_has(&link_local, packet->family, packet->source);
}

/* Whether a packet from the access side has the session's address. */
static bool has_valid_source(const struct session *session, const struct far *far,
                             const struct user_packet *packet)
{
    if (is_the_ues(session, packet->family, packet->source))
        return true;

    /* A buffered packet is checked again when it is released, and its destination is known. */
    bool is_held = far->action & ACTION_BUFFER;

    if (!tunnel_exists(&far->tunnel) && !is_held)
        return false;
    if (far->destination == INTERFACE_CP && is_without_an_address(packet))
        return true;
    /* A session that only joins tunnels need not know the UE. In a handover, one gNB passes the
     * downlink to the next. */
    return (!session->ue4 && !session->ue6) ||
           ((is_held || far->destination == INTERFACE_ACCESS) &&
            is_the_ues(session, packet->family, packet->destination));
}

static bool is_own(const struct settings *settings, struct ip_addr address)
{
    for (unsigned i = 0; i < settings->own_count; i++)
        if (ip_addr_equal(settings->own[i], address))
            return true;
    return false;
}

/* For a gNB or an SMF beyond `peers`, or for this host by way of NAT. */
static bool is_for_a_core_port(const struct settings *settings, const struct user_packet *packet)
{
    enum { VXLAN_PORT = 4789 };
    unsigned port = packet->ports ? (unsigned)packet->ports[2] << 8 | packet->ports[3] : 0;

    return packet->protocol == IPPROTO_UDP &&
           ((settings->shares_n6 && (port == PFCP_PORT || port == UDPDK_GTPU_PORT)) ||
            (settings->has_overlay && port == VXLAN_PORT));
}

static void route_within_pools(const struct context *context, const struct session *session,
                               const struct user_packet *packet, struct verdict *verdict)
{
    const struct session *owner =
        table_find_address(context->table, packet->family, packet->destination);

    if (owner &&
        (owner->pools == session->pools ||
         (session->pools & pools_with(context->settings, packet->family, packet->destination))))
        verdict->way = WAY_OTHER_UE;
    else if (!owner && !pools_have_gateway(context->settings, packet->family, packet->destination))
        verdict->fate = COUNT_UNKNOWN_UE;
    else if (!owner && router_is_ping(packet))
        verdict->way = WAY_PING;
    else if (owner || !context->settings->tun[0]) /* a tun device may have the gateway's address */
        verdict->fate = COUNT_FORBIDDEN;
}

/* Where a packet goes that its FAR sends to N6. UEs must reach neither N3 nor N4. */
static void route(const struct context *context, const struct session *session,
                  const struct user_packet *packet, struct verdict *verdict)
{
    const struct settings *settings = context->settings;
    struct ip_addr to = ip_addr_make(packet->family, packet->destination);

    verdict->way = WAY_N6;
    if (is_own(settings, to)) {
        verdict->way = WAY_PING;
        verdict->fate = router_is_ping(packet) ? verdict->fate : COUNT_FORBIDDEN;
    } else if (pools_with(settings, packet->family, packet->destination)) {
        route_within_pools(context, session, packet, verdict);
    } else if (ip_addr_family(to) != packet->family || !ip_addr_is_one_other_host(to) ||
               is_among_peers(settings, packet->family, packet->destination) ||
               is_for_a_core_port(settings, packet)) {
        verdict->fate = COUNT_FORBIDDEN;
    }
}

static bool has_quota(const struct context *context, struct session *session, const struct pdr *pdr)
{
    struct rule *rule;
    bool has_all = true;

    EACH_RULE (rule, session, pdr->urrs) {
        if (!usage_needs_review(&rule->urr) || rule->urr.is_inactive ||
            !usage_is_exhausted(&rule->urr, usage_of(session, rule)))
            continue;
        has_all = false;
        if (usage_review(&rule->urr, usage_of(session, rule), false, context->now))
            timers_raise(&context->table->timers, session);
    }
    return has_all;
}

/* A packet that one QER stops is charged to none. Two workers may let one packet too many pass. */
static void enforce(struct session *session, uint32_t length, uint64_t now_ns,
                    struct verdict *verdict)
{
    enum direction direction = verdict->pdr->direction;
    struct rule *rule;

    EACH_RULE (rule, session, verdict->pdr->qers) {
        if (rule->qer.is_closed[direction]) {
            verdict->fate = COUNT_GATE;
            return;
        }
        if (atomic_load_explicit(&rule->qer.due_at[direction], memory_order_relaxed) >
            now_ns + rule->qer.burst_ms * NS_PER_MS) {
            verdict->fate = COUNT_RATE;
            return;
        }
    }
    EACH_RULE (rule, session, verdict->pdr->qers) {
        _Atomic uint64_t *due_at = &rule->qer.due_at[direction];
        uint64_t cost = (uint64_t)(int64_t)(rule->qer.ns_per_byte[direction] * length + 0.5);
        uint64_t was = atomic_load_explicit(due_at, memory_order_relaxed);

        while (cost > 0 &&
               !atomic_compare_exchange_weak(due_at, &was, (was > now_ns ? was : now_ns) + cost))
            continue;
    }
}

/* A locked addition only where another worker may add too. */
static void add(const struct context *context, _Atomic uint64_t *count, uint64_t amount)
{
    if (context->settings->workers == 1)
        atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                              memory_order_relaxed);
    else
        atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

static void measure(const struct context *context, struct session *session, const struct pdr *pdr,
                    uint32_t length, bool has_passed)
{
    struct rule *rule;

    if (has_passed)
        add(context, &session->bytes[pdr->direction], length);
    EACH_RULE (rule, session, pdr->urrs) {
        struct urr *urr = &rule->urr;

        if (urr->is_inactive || !(has_passed || urr->is_before_qos))
            continue;
        add(context, &urr->bytes[pdr->direction], length);
        add(context, &urr->packets[pdr->direction], 1);
        atomic_store_explicit(&urr->last_packet_at, (uint32_t)context->now, memory_order_relaxed);
        if (usage_needs_review(urr) &&
            usage_review(urr, usage_of(session, rule), true, context->now))
            timers_raise(&context->table->timers, session);
    }
}

void refund(struct session *session, const struct pdr *pdr, uint32_t length)
{
    struct rule *rule;

    session->bytes[pdr->direction] -= length;
    EACH_RULE (rule, session, pdr->urrs) {
        if (rule->urr.is_inactive || rule->urr.is_before_qos)
            continue;
        rule->urr.bytes[pdr->direction] -= length;
        rule->urr.packets[pdr->direction]--;
        rule->urr.review_at = 0;
    }
}

static enum counter buffer(const struct context *context, struct session *session,
                           const struct rule *pdr, struct arrival arrival, const void *bytes,
                           size_t length)
{
    if ((session->rules[pdr->pdr.far].far.action & ACTION_NOTIFY) &&
        !atomic_exchange(&session->has_notice, true)) {
        session->notice_pdr = (uint16_t)pdr->id;
        session->notice_at = context->now + session->notice_delay;
        timers_raise(&context->table->timers, session);
    }
    return held_add(session, arrival, bytes, length) ? COUNT_BUFFERED : COUNT_BUFFER;
}

struct verdict judge(const struct context *context, struct session *session, struct arrival arrival,
                     const struct user_packet *packet, const void *bytes)
{
    const struct rule *rule = detect(session, arrival, packet);

    if (!rule)
        return (struct verdict){.fate = COUNT_NO_RULE};

    const struct far *far = &session->rules[rule->pdr.far].far;
    bool is_uplink = rule->pdr.direction == UPLINK;
    const enum counter passes = is_uplink ? COUNT_UPLINK : COUNT_DOWNLINK;
    struct verdict verdict = {passes, WAY_TUNNEL, &rule->pdr};

    if (is_uplink && !has_valid_source(session, far, packet))
        return (struct verdict){.fate = COUNT_SPOOFED};
    if (far->action & ACTION_BUFFER)
        return (struct verdict){.fate =
                                    buffer(context, session, rule, arrival, bytes, packet->length)};
    if (!has_quota(context, session, &rule->pdr))
        return (struct verdict){.fate = COUNT_QUOTA};
    if (is_uplink && far_leads_to_n6(far))
        route(context, session, packet, &verdict);
    else if ((far->action & ACTION_DROP) || !tunnel_exists(&far->tunnel))
        verdict.fate = COUNT_FAR;
    if (verdict.fate == passes)
        enforce(session, packet->length, context->now_ns, &verdict);
    measure(context, session, &rule->pdr, packet->length, verdict.fate == passes);
    return verdict;
}
