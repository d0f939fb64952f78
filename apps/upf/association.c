/* SPDX-License-Identifier: BSD-3-Clause */
/* Associations with SMFs, and the requests that we send them (TS 29.244, clause 6.2). */
#include "apps/common/timing.h"
#include "apps/upf/held.h"
#include "apps/upf/n4.h"

/* `retention` keeps all sessions, or with addresses in it, those of these SMFs. */
static bool is_retained(const struct session *session, struct pfcp_ie retention)
{
    bool has_list = false;

    for (struct pfcp_ie rest = retention, ie; pfcp_next(&rest, IE_CP_ENTITY_ADDRESS, &ie);
         has_list = true) {
        uint64_t flags = pfcp_take(&ie, 1);

        if (((flags & HAS_V4) && ip_addr_equal(pfcp_take_address(&ie, AF_INET), session->smf)) ||
            ((flags & HAS_V6) && ip_addr_equal(pfcp_take_address(&ie, AF_INET6), session->smf)))
            return true;
    }
    return retention.at && !has_list;
}

static void end_sessions(struct n4 *n4, struct association *association, struct pfcp_ie retention)
{
    const struct index *all = &n4->table.by_seid;

    for (size_t i = 0; association->session_count > 0 && i < index_size(all); i++)
        /* A removal may move another session into this slot. */
        for (struct session *session; (session = all->entries[i].value) != NULL &&
                                      &n4->associations[session->association] == association &&
                                      !is_retained(session, retention);)
            n4_end_session(n4, session);
}

void association_end(struct n4 *n4, struct association *association, const char *event)
{
    if (event)
        n4_log_association(n4, association, event);
    end_sessions(n4, association, (struct pfcp_ie){0});
    requests_end_all(&association->requests);
    association->node.length = 0;
}

static struct node_id read_node_id(const struct pfcp_message *request)
{
    struct pfcp_ie ie = pfcp_need(request->body, IE_NODE_ID);
    struct node_id node = {1, {pfcp_take(&ie, 1) & 0x0f}};
    size_t size = node.bytes[0] == NODE_IPV4 ? 4 : node.bytes[0] == NODE_IPV6 ? 16 : ie.left;
    const uint8_t *bytes = pfcp_take_bytes(&ie, size);

    if (node.bytes[0] > NODE_FQDN || size == 0 || size >= MAX_NODE_ID) {
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
    } else if (bytes) {
        memcpy(node.bytes + 1, bytes, size);
        node.length += size;
    }
    return node;
}

static struct association *find(struct n4 *n4, const struct node_id *node)
{
    EACH_ASSOCIATION (one, n4)
        if (one->node.length == node->length &&
            memcmp(one->node.bytes, node->bytes, node->length) == 0)
            return one;
    return NULL;
}

static struct association *find_room(struct n4 *n4)
{
    struct association *abandoned = NULL;

    EACH_ASSOCIATION (one, n4) {
        if (one->node.length == 0)
            return one;
        if (one->is_silent && one->session_count == 0)
            abandoned = one;
    }
    return abandoned;
}

struct association *association_need(struct n4 *n4, struct ip_addr sender,
                                     const struct pfcp_message *request)
{
    struct node_id node = read_node_id(request);
    struct association *association = find(n4, &node);

    if (association && ip_addr_equal(association->peer, sender))
        return association;
    pfcp_refuse_since(request->body, CAUSE_NO_ASSOCIATION,
                      association ? "that Node ID's association is another host's" : NULL);
    return NULL;
}

void association_schedule_heartbeat(const struct n4 *n4, struct association *association)
{
    association->heartbeat_at = n4->now + (uint64_t)n4->settings->heartbeat_s * MS_PER_SECOND;
}

static void add_abilities(const struct n4 *n4, struct pfcp_writer *out)
{
    const struct ip_addr *n3 = n4->settings->n3;

    pfcp_add(out, IE_RECOVERY_TIME, n4->started_at, 4);
    pfcp_add(out, IE_UP_FEATURES,
             FEATURE_NOTIFICATION_DELAY | FEATURE_CHOOSES_TEID | FEATURE_END_MARKER |
                 FEATURE_BUFFERING_COUNT | FEATURE_FRAMED_ROUTES | FEATURE_CHOOSES_ADDRESS |
                 FEATURE_COUNTS_PACKETS | FEATURE_QUOTA_VALIDITY,
             4);

    /* For an SMF of Release 15, which chooses TEIDs itself. */
    size_t opened = pfcp_open(out, IE_UP_RESOURCES);

    pfcp_put(
        out,
        (ip_addr_is_set(n3[0]) ? RESOURCES_V4 : 0) | (ip_addr_is_set(n3[1]) ? RESOURCES_V6 : 0), 1);
    pfcp_put_address(out, advertised(n4->settings, n3[0]));
    pfcp_put_address(out, advertised(n4->settings, n3[1]));
    pfcp_close(out, opened);
}

/*
 * Clause 6.2.6.2.2: whatever its time stamp, a node that associates again loses the sessions that
 * it does not ask to retain. free5GC relies on that, since it forgets them when heartbeats fail.
 */
void association_set_up(struct n4 *n4, struct ip_addr sender, struct pfcp_message *request,
                        struct pfcp_writer *out)
{
    struct node_id node = read_node_id(request);
    struct association *earlier = find(n4, &node);
    struct association *place = earlier ? earlier : find_room(n4);
    struct pfcp_ie retention = pfcp_find(request->body, IE_SESSION_RETENTION);
    uint32_t started_at = (uint32_t)pfcp_number(pfcp_need(request->body, IE_RECOVERY_TIME), 4);

    is_retained(&(struct session){.smf = {{1}}},
                retention); /* finds its faults before any change */
    if (!place)
        pfcp_refuse_since(request->body, CAUSE_NO_RESOURCES, "16 SMFs are associated already");
    if (earlier && !earlier->is_silent && !ip_addr_equal(earlier->peer, sender))
        pfcp_refuse_since(request->body, CAUSE_REJECTED,
                          "another host has that Node ID, and answers heartbeats");

    bool is_accepted = n4_begin_answer(n4, request, 0, out) && place;

    add_abilities(n4, out);
    if (!is_accepted)
        return;
    if (earlier && retention.at) {
        end_sessions(n4, earlier, retention);
        pfcp_add(out, IE_SETUP_RESPONSE_FLAGS, SESSIONS_RETAINED, 1);
    } else {
        association_end(n4, place,
                        place->session_count > 0 ? "associates again, which ends its sessions"
                                                 : NULL);
    }
    place->node = node;
    place->peer = sender;
    place->started_at = started_at;
    place->is_silent = false;
    association_schedule_heartbeat(n4, place);
    n4_log_association(n4, place, "has associated");
}

void association_hear(struct n4 *n4, struct ip_addr sender, struct pfcp_ie body)
{
    struct pfcp_ie stamp = pfcp_find(body, IE_RECOVERY_TIME);
    struct association *sole = NULL;

    /* A heartbeat has no Node ID, so it says nothing of SMFs that share an address. */
    EACH_ASSOCIATION (one, n4) {
        if (one->node.length == 0 || !ip_addr_equal(one->peer, sender))
            continue;
        if (sole)
            return;
        sole = one;
    }
    if (sole && stamp.left >= 4 &&
        (int32_t)((uint32_t)pfcp_number(stamp, 4) - sole->started_at) > 0)
        association_end(n4, sole, "has restarted, which ends its sessions");
}

void association_send(struct n4 *n4, struct association *association, struct request *request,
                      const struct pfcp_writer *message)
{
    request = requests_keep(&association->requests, request, message);
    request_try(request, n4->now);
    n4->io->send(request->to, request->bytes, request->length);
}

static void take_report_response(struct n4 *n4, struct ip_addr sender, uint64_t seid,
                                 struct pfcp_ie body)
{
    struct session *session = index_find(&n4->table.by_seid, seid);
    unsigned cause = (unsigned)pfcp_number(pfcp_find(body, IE_CAUSE), 1);
    char text[INET6_ADDRSTRLEN];

    if (cause != CAUSE_ACCEPTED)
        n4_log(n4, n4->now, "%s has refused a report on session %llu: cause %u: %s",
               ip_addr_text(sender, text), (unsigned long long)seid, cause, pfcp_cause_text(cause));
    if (session &&
        (pfcp_number(pfcp_find(body, IE_REPORT_RESPONSE_FLAGS), 1) & MODIFICATION_DROP_BUFFERED))
        counter_add(n4->counters, COUNT_BUFFER, held_discard(session));
}

enum counter association_take_response(struct n4 *n4, struct ip_addr sender,
                                       struct pfcp_message *response)
{
    struct association *association = &n4->associations[response->sequence >> ASSOCIATION_SHIFT];
    struct request *request = requests_find(&association->requests, response);

    if (!request ||
        !(ip_addr_equal(sender, request->to) || ip_addr_equal(sender, association->peer)))
        return COUNT_PFCP_DROPPED;
    if (request->type == PFCP_REPORT)
        take_report_response(n4, sender, request->seid, response->body);
    requests_end(&association->requests, request);
    if (association->is_silent)
        n4_log_association(n4, association, "answers again");
    association->is_silent = false;
    if (response->type != PFCP_HEARTBEAT + 1)
        return COUNT_PFCP_NOTIFIED;
    association_schedule_heartbeat(n4, association);
    association_hear(n4, sender, response->body);
    return COUNT_PFCP_HEARTBEATS;
}
