/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling requests apart, and those about the node (TS 29.244, clauses 6.2 and 7.6). */
#include "apps/upf/n4.h"

#include "apps/upf/held.h"

#include <stdlib.h>

bool n4_start(struct n4 *n4, const struct settings *settings, struct counters *counters,
              struct answers *answers)
{
    *n4 = (struct n4){.settings = settings,
                      .counters = counters,
                      .answers = answers,
                      .draft = malloc(session_size(MAX_RULES)),
                      .started_at = pfcp_now()};
    return n4->draft != NULL;
}

static void end_association(struct n4 *n4, struct association *association)
{
    const struct index *all = &n4->table.by_seid;

    for (size_t i = 0; all->count > 0 && i < (size_t)1 << all->bits; i++)
        /* A removal may move another session into this slot. */
        for (struct session *session; (session = all->entries[i].session) != NULL &&
                                      &n4->associations[session->association] == association;)
            n4_end_session(n4, session);
    association->length = 0;
}

void n4_stop(struct n4 *n4)
{
    struct pfcp_writer unused;

    for (unsigned i = 0; i < MAX_ASSOCIATIONS; i++)
        end_association(n4, &n4->associations[i]);
    notice_next(&n4->table, UINT64_MAX, &unused);
    table_release(&n4->table);
    free(n4->draft);
}

bool n4_begin_answer(const struct n4 *n4, const struct pfcp_message *request, uint64_t seid,
                     struct pfcp_writer *out)
{
    const struct pfcp_fault *fault = &request->fault;

    pfcp_begin(out, request->type + 1, seid, request->sequence);
    if (request->type > PFCP_PFD_MANAGEMENT && request->type <= PFCP_ESTABLISHMENT)
        pfcp_add_node_id(out, n4->settings->n4);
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

static struct association read_node_id(const struct pfcp_message *request)
{
    struct pfcp_ie ie = pfcp_need(request->body, IE_NODE_ID);
    struct association node = {1, {pfcp_take(&ie, 1) & 0x0f}};
    size_t size = node.node_id[0] == NODE_IPV4 ? 4 : node.node_id[0] == NODE_IPV6 ? 16 : ie.left;
    const uint8_t *bytes = pfcp_take_bytes(&ie, size);

    if (node.node_id[0] > NODE_FQDN || size == 0 || size >= MAX_NODE_ID) {
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
    } else if (bytes) {
        memcpy(node.node_id + 1, bytes, size);
        node.length += size;
    }
    return node;
}

/* NULL if there is none. An empty `node` finds an unused one. */
static struct association *find_association(struct n4 *n4, const struct association *node)
{
    for (struct association *one = n4->associations; one < n4->associations + MAX_ASSOCIATIONS;
         one++)
        if (one->length == node->length && memcmp(one->node_id, node->node_id, node->length) == 0)
            return one;
    return NULL;
}

static struct association *need_association(struct n4 *n4, const struct pfcp_message *request)
{
    struct association node = read_node_id(request);
    struct association *association = find_association(n4, &node);

    if (!association)
        pfcp_refuse(request->body, CAUSE_NO_ASSOCIATION);
    return association;
}

/* A node that sets its association up again has lost its sessions. */
static void set_up(struct n4 *n4, struct pfcp_message *request, struct pfcp_writer *out)
{
    struct association node = read_node_id(request);
    struct association *place = find_association(n4, &node);

    pfcp_number(pfcp_need(request->body, IE_RECOVERY_TIME), 4);
    if (!place && !(place = find_association(n4, &(struct association){0})))
        pfcp_refuse(request->body, CAUSE_NO_RESOURCES);
    if (n4_begin_answer(n4, request, 0, out) && place) {
        end_association(n4, place);
        *place = node;
    }
    pfcp_add(out, IE_RECOVERY_TIME, n4->started_at, 4);
    pfcp_add(out, IE_UP_FEATURES, FEATURE_CHOOSES_TEID | FEATURE_END_MARKER, 2);
    /* For an SMF of Release 15, which chooses TEIDs itself. */
    pfcp_add(out, IE_UP_RESOURCES, (uint64_t)RESOURCES_V4 << 32 | ntohl(n4->settings->n3), 5);
}

/* False unless it is a request that a UPF gets. */
static bool act(struct n4 *n4, const struct sockaddr_in *peer, struct pfcp_message *request,
                struct outcome *outcome)
{
    struct association *association;

    switch (request->type) {
    case PFCP_ASSOCIATION_SETUP:
        set_up(n4, request, &outcome->answer);
        return true;
    case PFCP_ASSOCIATION_UPDATE:
    case PFCP_ASSOCIATION_RELEASE:
        association = need_association(n4, request);
        if (n4_begin_answer(n4, request, 0, &outcome->answer) && association &&
            request->type == PFCP_ASSOCIATION_RELEASE)
            end_association(n4, association);
        return true;
    case PFCP_ESTABLISHMENT:
        n4_establish(n4, need_association(n4, request), peer, request, outcome);
        return true;
    case PFCP_MODIFICATION:
        n4_modify(n4, peer->sin_addr.s_addr, request, outcome);
        return true;
    case PFCP_DELETION:
        n4_delete(n4, peer->sin_addr.s_addr, request, outcome);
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
static enum counter take_plain(struct n4 *n4, const struct pfcp_message *message,
                               struct pfcp_writer *out)
{
    if (message->version != PFCP_VERSION && message->type != PFCP_VERSION_NOT_SUPPORTED) {
        pfcp_begin(out, PFCP_VERSION_NOT_SUPPORTED, 0, message->sequence);
        return COUNT_PFCP_REFUSED;
    }
    if (message->type == PFCP_HEARTBEAT && !message->fault.cause) {
        pfcp_begin(out, PFCP_HEARTBEAT + 1, 0, message->sequence);
        pfcp_add(out, IE_RECOVERY_TIME, n4->started_at, 4);
        return COUNT_PFCP_ACCEPTED;
    }

    struct session *session = index_find(&n4->table.by_seid, message->seid);

    return message->type == PFCP_REPORT + 1 && session && notice_settle(session, message->sequence)
               ? COUNT_PFCP_NOTIFIED
               : COUNT_PFCP_DROPPED;
}

static enum counter handle(struct n4 *n4, const struct sockaddr_in *peer, const void *datagram,
                           size_t length, uint64_t now_ns, struct outcome *outcome)
{
    uint64_t key = answers_key(n4->answers, peer, datagram, length);
    struct pfcp_message request;

    if (!pfcp_read(datagram, length, &request))
        return COUNT_PFCP_DROPPED;
    if (answers_recall(n4->answers, key, now_ns, &outcome->answer))
        return COUNT_PFCP_REPEATED;
    if (request.version != PFCP_VERSION || !act(n4, peer, &request, outcome))
        return take_plain(n4, &request, &outcome->answer);
    if (!request.fault.cause &&
        (request.type == PFCP_ASSOCIATION_SETUP || request.type == PFCP_ASSOCIATION_RELEASE)) {
        answers_forget(n4->answers, peer);
        key = answers_key(n4->answers, peer, datagram, length);
    }
    answers_keep(n4->answers, key, now_ns, &outcome->answer);
    return request.fault.cause ? COUNT_PFCP_REFUSED : COUNT_PFCP_ACCEPTED;
}

void n4_handle(struct n4 *n4, const struct sockaddr_in *peer, const void *datagram, size_t length,
               uint64_t now_ns, struct outcome *outcome)
{
    outcome->modified = NULL;
    outcome->left_count = 0;
    outcome->answer.length = 0;
    counter_add(n4->counters, handle(n4, peer, datagram, length, now_ns, outcome), 1);
}
