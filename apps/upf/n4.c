/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling messages apart, and answering a repeated request as before (TS 29.244, clause 7.6). */
#include "apps/upf/n4.h"

#include "apps/common/timing.h"

#include <stdlib.h>

bool n4_start(struct n4 *n4, const struct settings *settings, const struct n4_io *io,
              struct counters *counters, struct answers *answers)
{
    *n4 = (struct n4){.settings = settings,
                      .io = io,
                      .counters = counters,
                      .answers = answers,
                      .draft = calloc(1, session_size(MAX_RULES)),
                      .started_at = pfcp_now()};
    /* So that an SMF does not take our first requests for repeats from before a restart. */
    for (uint32_t i = 0; i < MAX_ASSOCIATIONS; i++)
        n4->associations[i].requests.sequence =
            i << ASSOCIATION_SHIFT | (uint32_t)answers->seed % (1U << ASSOCIATION_SHIFT);
    return n4->draft != NULL;
}

void n4_stop(struct n4 *n4)
{
    for (unsigned i = 0; i < MAX_ASSOCIATIONS; i++)
        association_end(n4, &n4->associations[i], NULL);
    table_release(&n4->table);
    free(n4->draft);
}

bool n4_begin_answer(const struct n4 *n4, const struct pfcp_message *request, uint64_t seid,
                     struct pfcp_writer *out)
{
    const struct pfcp_fault *fault = &request->fault;

    pfcp_begin(out, request->type + 1, seid, request->sequence);
    if (request->type > PFCP_PFD_MANAGEMENT && request->type <= PFCP_ESTABLISHMENT)
        pfcp_add_node_id(out, advertised(n4->settings, n4->settings->n4));
    pfcp_add(out, IE_CAUSE, fault->cause ? fault->cause : CAUSE_ACCEPTED, 1);
    if (fault->ie && fault->cause != CAUSE_NO_RESOURCES)
        pfcp_add(out, IE_OFFENDING_IE, fault->ie, 2);
    if (fault->cause == CAUSE_RULE_FAILURE) {
        size_t id_size = fault->rule_kind == RULE_PDR ? 2 : 4;

        pfcp_add(out, IE_FAILED_RULE, (uint64_t)fault->rule_kind << id_size * 8 | fault->rule_id,
                 1 + id_size);
    }
    return !fault->cause;
}

/* False unless it is a request that a UPF gets. */
static bool act(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
                struct outcome *outcome)
{
    struct association *association;

    switch (request->type) {
    case PFCP_ASSOCIATION_SETUP:
        association_set_up(n4, sender, request, &outcome->answer);
        return true;
    case PFCP_ASSOCIATION_UPDATE:
    case PFCP_ASSOCIATION_RELEASE:
        association = association_need(n4, sender, request);
        if (n4_begin_answer(n4, request, 0, &outcome->answer) && association &&
            request->type == PFCP_ASSOCIATION_RELEASE)
            association_end(n4, association, "has released its association");
        return true;
    case PFCP_ESTABLISHMENT:
        n4_establish(n4, sender, request, outcome);
        return true;
    case PFCP_MODIFICATION:
        n4_modify(n4, sender, request, outcome);
        return true;
    case PFCP_DELETION:
        n4_delete(n4, sender, request, outcome);
        return true;
    case PFCP_PFD_MANAGEMENT:
    case PFCP_SET_DELETION:
    case PFCP_SET_MODIFICATION:
        pfcp_refuse(request->body, CAUSE_NOT_SUPPORTED);
        n4_begin_answer(n4, request, 0, &outcome->answer);
        return true;
    default:
        return false;
    }
}

/* For messages whose answer, if they have one, has no cause. */
static enum counter take_plain(struct n4 *n4, struct ip_addr sender, struct pfcp_message *message,
                               struct pfcp_writer *out)
{
    if (message->version != PFCP_VERSION && message->type != PFCP_VERSION_NOT_SUPPORTED) {
        char text[INET6_ADDRSTRLEN];

        pfcp_begin(out, PFCP_VERSION_NOT_SUPPORTED, 0, message->sequence);
        n4_log(n4, n4->now, "refused a message from %s: it has PFCP version %u",
               ip_addr_text(sender, text), message->version);
        return COUNT_PFCP_REFUSED;
    }
    if (message->type == PFCP_HEARTBEAT && !message->fault.cause) {
        pfcp_begin(out, PFCP_HEARTBEAT + 1, 0, message->sequence);
        pfcp_add(out, IE_RECOVERY_TIME, n4->started_at, 4);
        association_hear(n4, sender, message->body);
        return COUNT_PFCP_ACCEPTED;
    }
    return message->fault.cause ? COUNT_PFCP_DROPPED
                                : association_take_response(n4, sender, message);
}

static enum counter handle(struct n4 *n4, const union ip_sockaddr *peer, const void *datagram,
                           size_t length, uint64_t now_ns, struct outcome *outcome)
{
    uint64_t key = answers_key(n4->answers, peer, datagram, length);
    struct ip_addr sender = ip_addr_of(&peer->any);
    struct pfcp_message request;

    if (!pfcp_read(datagram, length, &request))
        return COUNT_PFCP_DROPPED;
    if (answers_recall(n4->answers, key, now_ns, &outcome->answer))
        return COUNT_PFCP_REPEATED;
    if (request.version != PFCP_VERSION || !act(n4, sender, &request, outcome))
        return take_plain(n4, sender, &request, &outcome->answer);
    if (request.fault.cause)
        n4_log_refusal(n4, sender, &request);
    if (!request.fault.cause &&
        (request.type == PFCP_ASSOCIATION_SETUP || request.type == PFCP_ASSOCIATION_RELEASE)) {
        answers_forget(n4->answers, peer);
        key = answers_key(n4->answers, peer, datagram, length);
    }
    answers_keep(n4->answers, key, now_ns, &outcome->answer);
    return request.fault.cause ? COUNT_PFCP_REFUSED : COUNT_PFCP_ACCEPTED;
}

void n4_handle(struct n4 *n4, const union ip_sockaddr *peer, const void *datagram, size_t length,
               uint64_t now_ns, struct outcome *outcome)
{
    n4->now = now_ns / NS_PER_MS;
    outcome->modified = NULL;
    outcome->left_count = 0;
    outcome->answer.length = 0;
    counter_add(n4->counters, handle(n4, peer, datagram, length, now_ns, outcome), 1);
}
