/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/guarantees.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <udpdk/policy.h>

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

static void add_flow(json_t *flows, const char *direction, const struct pdr *pdr, struct tunnel to)
{
    char text[INET6_ADDRSTRLEN];

    if (tunnel_exists(&to))
        json_array_append_new(flows, json_pack("{s:s, s:I, s:o*, s:s}", "dir", direction, "teid",
                                               (json_int_t)to.teid, "qfi",
                                               pdr->container ? json_integer(pdr->qfi) : NULL,
                                               "dst_ip", ip_addr_text(to.peer, text)));
}

static json_t *flows_of(const struct settings *settings, const struct session *session,
                        const struct rule *qer)
{
    json_t *flows = json_array();
    const struct rule *rule;

    EACH_RULE (rule, session, session_pdrs(session)) {
        const struct pdr *pdr = &rule->pdr;

        if (!(pdr->qers & rule_bit(session, qer)))
            continue;
        for (unsigned family = 0; pdr->teid && family < FAMILIES; family++)
            add_flow(flows, "in", pdr, (struct tunnel){pdr->teid, settings->n3[family]});
        add_flow(flows, "out", pdr, session->rules[pdr->far].far.tunnel);
    }
    return flows;
}

/* Tells apart the UPFs that share a daemon: N4's address, or a hash of it for IPv6. */
static uint32_t tag_of(struct ip_addr n4)
{
    uint32_t tag = 0;

    for (unsigned i = ip_addr_is_v6(n4) ? 0 : 3; i < 4; i++)
        tag = tag * UINT32_C(0x9e3779b1) + ntohl(n4.words[i]);
    return tag;
}

static json_t *intent_of(const struct settings *settings, const struct session *session,
                         const struct rule *qer, bool is_removal)
{
    uint64_t kbps = (uint64_t)qer->qer.guaranteed_kbps * (100 + OVERHEAD_PERCENT) / 100;

    return json_pack("{s:s, s:{s:o, s:o}, s:o}", "operation", is_removal ? "remove" : "create",
                     "slice", "name",
                     json_sprintf("gbr-%08" PRIx32 "-%" PRIu64 "-%" PRIu32, tag_of(settings->n4),
                                  session->seid, qer->id),
                     "guaranteed",
                     json_sprintf("%" PRIu64 "k", kbps < LEAST_KBPS  ? LEAST_KBPS
                                                  : kbps < MOST_KBPS ? kbps
                                                                     : MOST_KBPS),
                     "flows", is_removal ? json_array() : flows_of(settings, session, qer));
}

/* Frees it. Returns 0 or an errno. */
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

static bool is_unchanged(const struct settings *settings, const struct session *from,
                         const struct session *to, const struct rule *qer)
{
    const struct rule *earlier = find_guarantee(from, qer->id);
    json_t *before = earlier ? intent_of(settings, from, earlier, false) : NULL;
    json_t *after = intent_of(settings, to, qer, false);
    bool is_equal = json_equal(before, after);

    json_decref(before);
    json_decref(after);
    return is_equal;
}

static int apply(const struct settings *settings, const struct session *from,
                 const struct session *to)
{
    const struct rule *rule;

    EACH_RULE (rule, from, guaranteed_qers(from))
        if (!find_guarantee(to, rule->id))
            submit(intent_of(settings, from, rule, true));
    /* A new instance may have had no slice for an unchanged one. That refuses no other change. */
    EACH_RULE (rule, to, guaranteed_qers(to)) {
        int error = submit(intent_of(settings, to, rule, false));

        if (error && !is_unchanged(settings, from, to, rule))
            return error;
    }
    return 0;
}

void guarantees_change(const struct settings *settings, const struct session *old,
                       const struct session *new, struct pfcp_ie request)
{
    int error = apply(settings, old, new);

    if (!error)
        return;
    apply(settings, new, old);
    request.type = IE_GBR;
    pfcp_refuse_since(request, CAUSE_NO_RESOURCES,
                      error == ENOSPC ? "no slice is left for a guaranteed rate"
                                      : "the instance refuses a slice for a guaranteed rate");
}
