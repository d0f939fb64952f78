/* SPDX-License-Identifier: BSD-3-Clause */
/* Establishing, modifying and deleting sessions (TS 29.244, clause 6.3). */
#include "apps/upf/held.h"
#include "apps/upf/n4.h"

#include <stdlib.h>

static void read_f_seid(struct session *draft, struct pfcp_ie ie)
{
    unsigned flags = (unsigned)pfcp_take(&ie, 1);

    draft->smf_seid = pfcp_take(&ie, 8);
    if (flags & HAS_V4)
        draft->smf = pfcp_take_ipv4(&ie);
    pfcp_take_bytes(&ie, flags & HAS_V6 ? sizeof(struct in6_addr) : 0);
    if (!(flags & (HAS_V4 | HAS_V6)))
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
}

/* NULL if the request is refused. */
static struct session *commit(struct n4 *n4, struct session *old,
                              const struct pfcp_message *request)
{
    struct session *session = request->fault.cause ? NULL : table_put(&n4->table, old, n4->draft);

    if (!session)
        pfcp_refuse(request->body, CAUSE_NO_RESOURCES);
    return session;
}

static void add_chosen(const struct edit *edit, struct pfcp_writer *out)
{
    const struct rule *rule;

    EACH_RULE (rule, edit->draft, edit->chosen & edit->draft->tunnel_pdrs) {
        size_t opened = pfcp_open(out, IE_CREATED_PDR);

        pfcp_add(out, IE_PDR_ID, rule->id, 2);
        pfcp_add_f_teid(out, rule->pdr.teid, edit->settings->n3);
        pfcp_close(out, opened);
    }
}

/* Reports on the URRs among `bits`, which then start from zero. */
static void add_usage(struct session *session, uint64_t bits, uint16_t type, uint32_t trigger,
                      struct pfcp_writer *out)
{
    struct rule *rule;

    EACH_RULE (rule, session, bits & rules_of_kind(session, RULE_URR)) {
        struct urr *urr = &rule->urr;
        uint64_t uplink = atomic_exchange(&urr->bytes[UPLINK], 0);
        uint64_t downlink = atomic_exchange(&urr->bytes[DOWNLINK], 0);
        size_t report = pfcp_open(out, type);

        pfcp_add(out, IE_URR_ID, rule->id, 4);
        pfcp_add(out, IE_REPORT_SEQUENCE, urr->reports++, 4);
        pfcp_add(out, IE_REPORT_TRIGGER, trigger, 3);
        pfcp_add(out, IE_START_TIME, urr->since, 4);
        pfcp_add(out, IE_END_TIME, urr->since = pfcp_now(), 4);
        if (urr->measures_volume) {
            size_t volume = pfcp_open(out, IE_VOLUME);

            pfcp_put(out, VOLUME_ALL, 1);
            pfcp_put(out, uplink + downlink, 8);
            pfcp_put(out, uplink, 8);
            pfcp_put(out, downlink, 8);
            pfcp_close(out, volume);
        }
        pfcp_close(out, report);
    }
}

void n4_establish(struct n4 *n4, const struct association *association,
                  const struct sockaddr_in *peer, struct pfcp_message *request,
                  struct outcome *outcome)
{
    struct edit edit = {.draft = n4->draft, .table = &n4->table, .settings = n4->settings};

    *n4->draft =
        (struct session){.association = association ? (uint8_t)(association - n4->associations) : 0,
                         .smf = peer->sin_addr.s_addr,
                         .established_by = peer->sin_addr.s_addr};
    read_f_seid(n4->draft, pfcp_need(request->body, IE_F_SEID));
    pfcp_need(request->body, IE_CREATE_PDR);
    pfcp_need(request->body, IE_CREATE_FAR);
    if (n4->table.by_seid.count >= n4->settings->max_sessions)
        pfcp_refuse(request->body, CAUSE_NO_RESOURCES);
    edit_apply(&edit, request->body, true);

    const struct session *session = commit(n4, NULL, request);

    n4_begin_answer(n4, request, n4->draft->smf_seid, &outcome->answer);
    if (session) {
        pfcp_add_f_seid(&outcome->answer, session->seid, n4->settings->n4);
        add_chosen(&edit, &outcome->answer);
    }
}

/* NULL after answering. A SEID from before a restart may be another SMF's by now. */
static struct session *need_session(struct n4 *n4, in_addr_t sender, struct pfcp_message *request,
                                    struct pfcp_writer *out)
{
    struct session *session = index_find(&n4->table.by_seid, request->seid);

    if (session && (sender == session->smf || sender == session->established_by))
        return session;
    pfcp_refuse(request->body, CAUSE_NO_SESSION);
    n4_begin_answer(n4, request, 0, out);
    return NULL;
}

static bool has_tunnel(const struct tunnel *tunnels, unsigned count, struct tunnel tunnel)
{
    while (count-- > 0)
        if (tunnels[count].teid == tunnel.teid && tunnels[count].peer == tunnel.peer)
            return true;
    return false;
}

static uint64_t pdrs_of(const struct session *session)
{
    return session->tunnel_pdrs | session->n6_pdrs;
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

    EACH_RULE (rule, session, pdrs_of(session)) {
        struct tunnel tunnel = path_of(session, rule);

        if (tunnel.peer && !has_tunnel(paths, count, tunnel))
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

    EACH_RULE (rule, new, pdrs_of(new)) {
        struct tunnel path = path_of(new, rule);
        struct tunnel earlier = pdrs_of(old) & rule_bit(new, rule)
                                    ? path_of(old, &old->rules[rule - new->rules])
                                    : (struct tunnel){0};

        has_moved |= path.peer && (!has_tunnel(before, count, path) ||
                                   (earlier.peer && !has_tunnel(after, kept, earlier)));
    }
    for (unsigned i = 0; has_moved && i < count; i++)
        if (!has_tunnel(after, kept, before[i]))
            outcome->left[outcome->left_count++] = before[i];
}

void n4_modify(struct n4 *n4, in_addr_t sender, struct pfcp_message *request,
               struct outcome *outcome)
{
    struct pfcp_writer *out = &outcome->answer;
    struct edit edit = {.draft = n4->draft, .table = &n4->table, .settings = n4->settings};
    struct session *old = need_session(n4, sender, request, out);

    if (!old)
        return;

    struct pfcp_ie f_seid = pfcp_find(request->body, IE_F_SEID);
    uint64_t flags = pfcp_number(pfcp_find(request->body, IE_MODIFICATION_FLAGS), 1);

    memcpy(n4->draft, old, session_size(old->rule_count));
    if (f_seid.at)
        read_f_seid(n4->draft, f_seid);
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
    add_usage(old, edit.removed, IE_MODIFICATION_REPORT, TRIGGER_TERMINATION, out);
    add_usage(session, edit.queried & ~edit.removed, IE_MODIFICATION_REPORT, TRIGGER_IMMEDIATE,
              out);
    list_replaced_tunnels(old, session, outcome);
    free(old);
}

void n4_delete(struct n4 *n4, in_addr_t sender, struct pfcp_message *request,
               struct outcome *outcome)
{
    struct session *session = need_session(n4, sender, request, &outcome->answer);

    if (session && n4_begin_answer(n4, request, session->smf_seid, &outcome->answer)) {
        add_usage(session, UINT64_MAX, IE_DELETION_REPORT, TRIGGER_TERMINATION, &outcome->answer);
        n4_end_session(n4, session);
    }
}

void n4_end_session(struct n4 *n4, struct session *session)
{
    counter_add(n4->counters, COUNT_BUFFER, held_discard(session));
    table_remove(&n4->table, session);
    free(session);
}
