/* SPDX-License-Identifier: BSD-3-Clause */
/* Establishing, modifying and deleting sessions (TS 29.244, clause 6.3). */
#include "apps/upf/held.h"
#include "apps/upf/n4.h"
#include "apps/upf/pools.h"
#include "apps/upf/usage.h"

#include <stdlib.h>

/* Reports go to its address, if that is of N4's family and could be reached. */
static void read_f_seid(const struct n4 *n4, struct ip_addr sender, struct pfcp_ie ie)
{
    unsigned flags = (unsigned)pfcp_take(&ie, 1);

    n4->draft->smf_seid = pfcp_take(&ie, 8);

    struct ip_addr v4 = flags & HAS_V4 ? pfcp_take_address(&ie, AF_INET) : sender;
    struct ip_addr v6 = flags & HAS_V6 ? pfcp_take_address(&ie, AF_INET6) : sender;
    struct ip_addr named = ip_addr_is_v6(sender) ? v6 : v4;

    n4->draft->smf =
        ip_addr_is_one_other_host(named) && is_welcome_sender(n4->settings, named) ? named : sender;
    if (!(flags & (HAS_V4 | HAS_V6)))
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
}

static struct edit begin_edit(struct n4 *n4)
{
    n4->draft->usages = n4->draft_usages;
    return (struct edit){
        .draft = n4->draft, .table = &n4->table, .settings = n4->settings, .now = n4->now};
}

/* NULL if the request is refused. */
static struct session *commit(struct n4 *n4, struct session *old,
                              const struct pfcp_message *request)
{
    if (!request->fault.cause)
        n4->io->guarantee(old, n4->draft, request->body);
    if (request->fault.cause)
        return NULL;

    struct session *session = table_put(&n4->table, old, n4->draft);

    if (!session) {
        pfcp_refuse_since(request->body, CAUSE_NO_RESOURCES, "memory is short");
        n4->io->guarantee(n4->draft, old, request->body);
    }
    return session;
}

static void add_ue_address(const struct session *session, bool has_v4, bool has_v6,
                           struct pfcp_writer *out)
{
    size_t opened = pfcp_open(out, IE_UE_ADDRESS);

    pfcp_put(out, (has_v4 ? HAS_V4 : 0) | (has_v6 ? HAS_V6 : 0), 1);
    pfcp_put_bytes(out, &session->ue4, has_v4 ? sizeof(session->ue4) : 0);
    pfcp_put_bytes(out, (uint64_t[2]){session->ue6, htobe64(1)},
                   has_v6 ? sizeof(struct in6_addr) : 0);
    pfcp_close(out, opened);
}

static void add_chosen(const struct edit *edit, struct pfcp_writer *out)
{
    const uint64_t *teids = edit->chosen_teids;
    const uint64_t *addresses = edit->chosen_addresses;
    uint64_t with_teid = (teids[0] | teids[1]) & edit->draft->tunnel_pdrs;
    const struct rule *rule;

    EACH_RULE (rule, edit->draft, with_teid | addresses[0] | addresses[1]) {
        uint64_t bit = rule_bit(edit->draft, rule);
        size_t opened = pfcp_open(out, IE_CREATED_PDR);
        struct ip_addr n3[FAMILIES] = {0};

        for (unsigned i = 0; i < FAMILIES; i++)
            if (teids[i] & bit)
                n3[i] = advertised(edit->settings, edit->settings->n3[i]);
        pfcp_add(out, IE_PDR_ID, rule->id, 2);
        if (with_teid & bit)
            pfcp_add_f_teid(out, rule->pdr.teid, n3[0], n3[1]);
        if ((addresses[0] | addresses[1]) & bit)
            add_ue_address(edit->draft, addresses[0] & bit, addresses[1] & bit, out);
        pfcp_close(out, opened);
    }
}

/* Reports on the URRs among `bits`. */
static void add_usage(const struct n4 *n4, struct session *session, uint64_t bits, uint32_t trigger,
                      const struct pfcp_message *request, struct pfcp_writer *out)
{
    struct rule *rule;

    EACH_RULE (rule, session, bits & rules_of_kind(session, RULE_URR)) {
        struct pfcp_ie reference = pfcp_find(request->body, IE_QUERY_REFERENCE);
        struct usage *usage = usage_of(session, rule);
        size_t opened = pfcp_open(out, request->type == PFCP_DELETION ? IE_DELETION_REPORT
                                                                      : IE_MODIFICATION_REPORT);

        usage_advance(&rule->urr, usage, n4->now);
        usage_report(session, rule, trigger, n4->now, out);
        if (trigger == TRIGGER_IMMEDIATE && reference.left >= 4)
            pfcp_add(out, IE_QUERY_REFERENCE, pfcp_number(reference, 4), 4);
        pfcp_close(out, opened);
    }
}

/* TS 23.527, clause 4.3.2. An SMF that establishes a new session has none left to restore. */
static void follow_restoration(struct n4 *n4, struct pfcp_ie request)
{
    enum { PATIENCE_MS = 5000 };
    struct pfcp_ie flags = pfcp_find(request, IE_ESTABLISHMENT_FLAGS);
    bool is_restored = flags.left > 0 && (pfcp_number(flags, 1) & ESTABLISHMENT_RESTORES);

    n4->table.restoring_until = is_restored ? n4->now + PATIENCE_MS : 0;
}

void n4_establish(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
                  struct outcome *outcome)
{
    struct association *association = association_need(n4, sender, request);
    struct pfcp_ie kind = pfcp_find(request->body, IE_PDN_TYPE);

    *n4->draft =
        (struct session){.seid = n4->table.last_seid + 1,
                         .association = association ? (uint8_t)(association - n4->associations) : 0,
                         .pools = ALL_POOLS,
                         .held_limit = HELD_PACKETS};

    struct edit edit = begin_edit(n4);

    read_f_seid(n4, sender, pfcp_need(request->body, IE_F_SEID));
    pfcp_need(request->body, IE_CREATE_PDR);
    pfcp_need(request->body, IE_CREATE_FAR);
    if ((pfcp_number(kind, 1) & PDN_MASK) > PDN_IPV4V6)
        pfcp_refuse(kind, CAUSE_NOT_SUPPORTED);
    if (n4->table.by_seid.count >= n4->settings->max_sessions)
        pfcp_refuse_since(request->body, CAUSE_NO_RESOURCES, "max_sessions is reached");
    edit_apply(&edit, request->body, true);

    struct session *session = commit(n4, NULL, request);

    n4_begin_answer(n4, request, n4->draft->smf_seid, &outcome->answer);
    if (!session)
        return;
    n4->associations[session->association].session_count++;
    if (n4->now < n4->table.restoring_until)
        follow_restoration(n4, request->body);
    pfcp_add_f_seid(&outcome->answer, session->seid, advertised(n4->settings, n4->settings->n4));
    add_chosen(&edit, &outcome->answer);
    n4_schedule(n4, session);
}

/* NULL after answering. A SEID from before a restart may be another SMF's by now. */
static struct session *need_session(struct n4 *n4, struct ip_addr sender,
                                    struct pfcp_message *request, struct pfcp_writer *out)
{
    struct session *session = index_find(&n4->table.by_seid, request->seid);

    if (session && (ip_addr_equal(sender, session->smf) ||
                    ip_addr_equal(sender, n4->associations[session->association].peer)))
        return session;
    pfcp_refuse_since(request->body, CAUSE_NO_SESSION,
                      session ? "the session is another SMF's" : NULL);
    n4_begin_answer(n4, request, 0, out);
    return NULL;
}

static bool has_tunnel(const struct tunnel *tunnels, unsigned count, struct tunnel tunnel)
{
    while (count-- > 0)
        if (tunnel_equal(&tunnels[count], &tunnel))
            return true;
    return false;
}

static struct tunnel path_of(const struct session *session, const struct rule *pdr)
{
    return session->rules[pdr->pdr.far].far.tunnel;
}

/* The tunnels of the FARs that the session's PDRs use. Returns how many. */
static unsigned list_paths(const struct session *session, struct tunnel paths[MAX_RULES])
{
    const struct rule *rule;
    unsigned count = 0;

    EACH_RULE (rule, session, session_pdrs(session)) {
        struct tunnel tunnel = path_of(session, rule);

        if (tunnel_exists(&tunnel) && !has_tunnel(paths, count, tunnel))
            paths[count++] = tunnel;
    }
    return count;
}

/* A tunnel is replaced if the session has a new one, or if one of its PDRs has moved. */
static void list_replaced_tunnels(const struct session *old, const struct session *new,
                                  struct outcome *outcome)
{
    struct tunnel before[MAX_RULES];
    struct tunnel after[MAX_RULES];
    unsigned count = list_paths(old, before);
    unsigned kept = list_paths(new, after);
    const struct rule *rule;
    bool has_moved = false;

    EACH_RULE (rule, new, session_pdrs(new)) {
        struct tunnel path = path_of(new, rule);
        struct tunnel earlier = session_pdrs(old) & rule_bit(new, rule)
                                    ? path_of(old, &old->rules[rule - new->rules])
                                    : (struct tunnel){0};

        has_moved |= tunnel_exists(&path) &&
                     (!has_tunnel(before, count, path) ||
                      (tunnel_exists(&earlier) && !has_tunnel(after, kept, earlier)));
    }
    for (unsigned i = 0; has_moved && i < count; i++)
        if (!has_tunnel(after, kept, before[i]))
            outcome->left[outcome->left_count++] = before[i];
}

void n4_modify(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
               struct outcome *outcome)
{
    struct pfcp_writer *out = &outcome->answer;
    struct session *old = need_session(n4, sender, request, out);

    if (!old)
        return;

    struct pfcp_ie f_seid = pfcp_find(request->body, IE_F_SEID);
    uint64_t flags = pfcp_number(pfcp_find(request->body, IE_MODIFICATION_FLAGS), 1);

    memcpy(n4->draft, old, session_size(old->rule_count));
    memcpy(n4->draft_usages, old->usages, old->usage_count * sizeof(*old->usages));

    struct edit edit = begin_edit(n4);

    if (f_seid.at)
        read_f_seid(n4, sender, f_seid);
    edit_apply(&edit, request->body, false);

    struct session *session = outcome->modified = commit(n4, old, request);

    n4_begin_answer(n4, request, (session ? session : old)->smf_seid, out);
    if (!session)
        return;
    if (flags & MODIFICATION_QUERY_ALL)
        edit.queried = rules_of_kind(old, RULE_URR);
    if (flags & MODIFICATION_DROP_BUFFERED)
        counter_add(n4->counters, COUNT_BUFFER, held_discard(session));
    add_chosen(&edit, out);
    add_usage(n4, old, edit.removed, TRIGGER_TERMINATION, request, out);
    add_usage(n4, session, edit.queried & ~edit.removed, TRIGGER_IMMEDIATE, request, out);
    n4_schedule(n4, session);
    list_replaced_tunnels(old, session, outcome);
    free(old);
}

void n4_delete(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
               struct outcome *outcome)
{
    struct session *session = need_session(n4, sender, request, &outcome->answer);

    if (session && n4_begin_answer(n4, request, session->smf_seid, &outcome->answer)) {
        add_usage(n4, session, UINT64_MAX, TRIGGER_TERMINATION, request, &outcome->answer);
        n4_end_session(n4, session);
    }
}

void n4_end_session(struct n4 *n4, struct session *session)
{
    counter_add(n4->counters, COUNT_BUFFER, held_discard(session));
    n4->io->guarantee(session, NULL, (struct pfcp_ie){.fault = &(struct pfcp_fault){0}});
    n4->associations[session->association].session_count--;
    table_remove(&n4->table, session);
    free(session);
}
