/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/verdict.h"

/* The burst that a maximum rate allows. */
#define BURST_NS UINT64_C(100000000)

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
            (!pdr->qfis || !arrival.teid || (pdr->qfis & arrival.qfi_bit)) &&
            passes_filters(session, pdr, packet))
            best = rule;
    }
    return best;
}

static bool is_the_ues(const struct session *session, int family, const uint8_t *address)
{
    if (family == AF_INET)
        return session->ue4 && memcmp(address, &session->ue4, sizeof(session->ue4)) == 0;
    return session->ue6 && memcmp(address, &session->ue6, sizeof(session->ue6)) == 0;
}

/* Whether a packet from the access side has the session's address. */
static bool has_valid_source(const struct session *session, const struct far *far,
                             const struct user_packet *packet)
{
    if (is_the_ues(session, packet->family, packet->source))
        return true;

    /* A buffered packet is checked again when it is released, and its destination is known. */
    bool is_held = far->action & ACTION_BUFFER;

    if (!far->tunnel.peer && !is_held)
        return false;
    /* A session that only joins tunnels need not know the UE. In a handover, one gNB passes the
     * downlink to the next. */
    return (!session->ue4 && !session->ue6) ||
           ((is_held || far->destination == INTERFACE_ACCESS) &&
            is_the_ues(session, packet->family, packet->destination));
}

/* A packet for this host would reach its sockets, and a UE could then speak PFCP. */
static bool may_go_to_n6(const struct settings *settings, const struct user_packet *packet)
{
    struct in6_addr v6;
    in_addr_t v4;

    if (packet->family == AF_INET6) {
        memcpy(&v6, packet->destination, sizeof(v6));
        return v6.s6_addr[0] != 0 && !IN6_IS_ADDR_MULTICAST(&v6) && !IN6_IS_ADDR_LINKLOCAL(&v6);
    }
    memcpy(&v4, packet->destination, sizeof(v4));
    return v4 != settings->n4 && v4 != settings->n3 && is_one_other_host(v4);
}

/* A packet that one QER stops is charged to none. Two workers may let one packet too many pass. */
static enum counter enforce(struct session *session, const struct pdr *pdr, uint32_t length,
                            uint64_t now_ns, const struct qer **qfi_qer)
{
    enum direction direction = pdr->direction;
    struct rule *rule;

    EACH_RULE (rule, session, pdr->qers) {
        if (rule->qer.is_closed[direction])
            return COUNT_GATE;
        if (atomic_load_explicit(&rule->qer.due_at[direction], memory_order_relaxed) >
            now_ns + BURST_NS)
            return COUNT_RATE;
    }
    EACH_RULE (rule, session, pdr->qers) {
        _Atomic uint64_t *due_at = &rule->qer.due_at[direction];
        uint64_t cost = (uint64_t)(int64_t)(rule->qer.ns_per_byte[direction] * length + 0.5);
        uint64_t was = atomic_load_explicit(due_at, memory_order_relaxed);

        while (cost > 0 &&
               !atomic_compare_exchange_weak(due_at, &was, (was > now_ns ? was : now_ns) + cost))
            continue;
        /* A QER for the whole session has no QFI, or zero. */
        if (rule->qer.has_qfi && (!*qfi_qer || !(*qfi_qer)->qfi))
            *qfi_qer = &rule->qer;
    }
    return direction == UPLINK ? COUNT_UPLINK : COUNT_DOWNLINK;
}

static void measure(struct session *session, const struct pdr *pdr, uint32_t length, bool is_alone)
{
    struct rule *rule;

    EACH_RULE (rule, session, pdr->urrs) {
        _Atomic uint64_t *bytes = &rule->urr.bytes[pdr->direction];

        if (is_alone)
            atomic_store_explicit(bytes, *bytes + length, memory_order_relaxed);
        else
            atomic_fetch_add_explicit(bytes, length, memory_order_relaxed);
    }
}

struct verdict judge(const struct settings *settings, struct session *session,
                     struct arrival arrival, const struct user_packet *packet, const void *bytes,
                     uint64_t now_ns)
{
    const struct rule *rule = detect(session, arrival, packet);

    if (!rule)
        return (struct verdict){.fate = COUNT_NO_RULE};

    const struct far *far = &session->rules[rule->pdr.far].far;
    bool is_uplink = rule->pdr.direction == UPLINK;
    struct verdict verdict = {.tunnel = far->tunnel,
                              .is_for_the_core = is_uplink && far->destination != INTERFACE_ACCESS};

    if (is_uplink && !has_valid_source(session, far, packet)) {
        verdict.fate = COUNT_SPOOFED;
    } else if (far->action & ACTION_BUFFER) {
        verdict.fate =
            held_add(session, arrival, bytes, packet->length) ? COUNT_BUFFERED : COUNT_BUFFER;
        if (far->action & ACTION_NOTIFY)
            notice_raise(session, rule->id);
    } else if ((far->action & ACTION_DROP) ||
               (!far->tunnel.peer && !(is_uplink && far_leads_to_n6(far)))) {
        verdict.fate = COUNT_FAR;
    } else if (!far->tunnel.peer && !may_go_to_n6(settings, packet)) {
        verdict.fate = COUNT_FORBIDDEN;
    } else {
        verdict.fate = enforce(session, &rule->pdr, packet->length, now_ns, &verdict.qfi_qer);
    }
    if (verdict.fate == COUNT_UPLINK || verdict.fate == COUNT_DOWNLINK)
        measure(session, &rule->pdr, packet->length, settings->workers == 1);
    return verdict;
}
