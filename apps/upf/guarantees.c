/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/guarantees.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <udpdk/policy.h>
#include <unistd.h>

/* A slice counts the outer headers too, which add about half to a voice packet. */
enum { OVERHEAD_PERCENT = 50, LEAST_KBPS = 8, MOST_KBPS = 1000000000 };

/* Only those that a PDR uses, since free5GC never removes a QER. */
static uint64_t guaranteed_qers(const struct session *session)
{
    const struct rule *rule;
    uint64_t used = 0;
    uint64_t bits = 0;

    if (!session)
        return 0;
    EACH_RULE (rule, session, session_pdrs(session))
        used |= rule->pdr.qers;
    EACH_RULE (rule, session, used)
        bits |= rule->qer.guaranteed_kbps ? rule_bit(session, rule) : 0;
    return bits;
}

/* Takes `qfi` and `peer`, which may be NULL. */
static void add_flow(json_t *flows, const char *direction, uint32_t teid, json_t *qfi, json_t *peer)
{
    json_array_append_new(flows, json_pack("{s:s, s:I, s:o*, s:o*}", "dir", direction, "teid",
                                           (json_int_t)teid, "qfi", qfi, "dst_ip", peer));
}

static json_t *flows_of(const struct session *session, const struct rule *qer)
{
    json_t *flows = json_array();
    char text[INET6_ADDRSTRLEN];
    const struct rule *rule;

    EACH_RULE (rule, session, session_pdrs(session)) {
        const struct pdr *pdr = &rule->pdr;
        const struct tunnel *tunnel = &session->rules[pdr->far].far.tunnel;

        if (!(pdr->qers & rule_bit(session, qer)))
            continue;
        if (pdr->teid)
            add_flow(flows, "in", pdr->teid, pdr->container ? json_integer(pdr->qfi) : NULL, NULL);
        if (tunnel_exists(tunnel))
            add_flow(flows, "out", tunnel->teid, pdr->container ? json_integer(pdr->qfi) : NULL,
                     json_string(ip_addr_text(tunnel->peer, text)));
    }
    return flows;
}

/* NULL if memory is short. The name is this process's own, since UPFs may share a daemon. */
static json_t *intent_of(const struct session *session, const struct rule *qer, bool is_removal)
{
    uint64_t kbps = (uint64_t)qer->qer.guaranteed_kbps * (100 + OVERHEAD_PERCENT) / 100;

    return json_pack(
        "{s:s, s:{s:o, s:o}, s:o}", "operation", is_removal ? "remove" : "create", "slice", "name",
        json_sprintf("gbr-%d-%" PRIu64 "-%" PRIu32, getpid(), session->seid, qer->id), "guaranteed",
        json_sprintf("%" PRIu64 "k", kbps < LEAST_KBPS  ? LEAST_KBPS
                                     : kbps < MOST_KBPS ? kbps
                                                        : MOST_KBPS),
        "flows", is_removal ? json_array() : flows_of(session, qer));
}

/* Frees the intent. Returns 0 or an errno. */
static int submit(json_t *intent)
{
    char *text = json_dumps(intent, 0);
    int error = !text ? ENOMEM : udpdk_intent_hold(text, strlen(text)) < 0 ? errno : 0;

    free(text);
    json_decref(intent);
    return error;
}

static const struct rule *find_guarantee(const struct session *session, uint32_t id)
{
    const struct rule *rule;

    EACH_RULE (rule, session, guaranteed_qers(session))
        if (rule->id == id)
            return rule;
    return NULL;
}

/* One that is unchanged is left alone, so that it needs no instance just then. */
static int update(const struct session *from, const struct session *to, const struct rule *qer)
{
    const struct rule *was = find_guarantee(from, qer->id);
    json_t *old = was ? intent_of(from, was, false) : NULL;
    json_t *new = intent_of(to, qer, false);
    int error = json_equal(old, new) ? 0 : submit(json_incref(new));

    json_decref(old);
    json_decref(new);
    return error;
}

static int apply(const struct session *from, const struct session *to)
{
    const struct rule *rule;
    int error = 0;

    EACH_RULE (rule, from, guaranteed_qers(from))
        if (!find_guarantee(to, rule->id))
            submit(intent_of(from, rule, true));
    EACH_RULE (rule, to, guaranteed_qers(to))
        error = error ? error : update(from, to, rule);
    return error;
}

void guarantees_change(const struct session *old, const struct session *new, struct pfcp_ie request)
{
    int error = apply(old, new);

    if (!error)
        return;
    apply(new, old);
    request.type = IE_GBR;
    pfcp_refuse_since(request, CAUSE_NO_RESOURCES,
                      error == ENOSPC ? "no slice is left for a guaranteed rate"
                                      : "the instance refuses a slice for a guaranteed rate");
}
