/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding out whether SMFs and the other ends of tunnels still answer (TS 23.527, clauses 4 and 5).
 */
#include "apps/common/timing.h"
#include "apps/upf/n4.h"

static struct pfcp_writer out;

/* Its sessions stay, since the user plane may well work on. */
static void note_silence(struct n4 *n4, struct association *association)
{
    if (!association->is_silent)
        n4_log_association(n4, association, "does not answer");
    association->is_silent = true;
    association_schedule_heartbeat(n4, association);
}

static void retransmit(struct n4 *n4, struct association *association)
{
    for (unsigned i = 0; association->requests.count > 0 && i < REQUEST_WINDOW; i++) {
        struct request *request = association->requests.window[i];

        if (!request || request->due_at > n4->now)
            continue;
        if (request_try(request, n4->now)) {
            n4->io->send(request->to, request->bytes, request->length);
            continue;
        }

        struct session *session = index_find(&n4->table.by_seid, request->seid);

        if (session)
            session->has_notice = false; /* the next packet to be buffered tries again */
        if (request->type == PFCP_HEARTBEAT)
            note_silence(n4, association);
        counter_add(n4->counters, COUNT_PFCP_UNANSWERED, 1);
        requests_end(&association->requests, request);
    }
}

static void send_heartbeat(struct n4 *n4, struct association *association)
{
    struct request *request =
        requests_begin(&association->requests, PFCP_HEARTBEAT, association->peer);

    if (!request) {
        const struct request *any = association->requests.window[0];

        if (any && any->tries > 1) /* the window is full of reports, and stays so */
            note_silence(n4, association);
        return;
    }
    pfcp_begin(&out, PFCP_HEARTBEAT, 0, request->sequence);
    pfcp_add(&out, IE_RECOVERY_TIME, n4->started_at, 4);
    association->heartbeat_at = NEVER;
    association_send(n4, association, request, &out);
}

static void report_path(struct n4 *n4, struct association *association, const struct path *path)
{
    struct request *request =
        requests_begin(&association->requests, PFCP_NODE_REPORT, association->peer);

    if (!request)
        return;
    pfcp_begin(&out, PFCP_NODE_REPORT, 0, request->sequence);
    pfcp_add_node_id(&out, advertised(n4->settings, n4->settings->n4));
    pfcp_add(&out, IE_NODE_REPORT_TYPE, path->is_down ? REPORT_PATH_FAILURE : REPORT_PATH_RECOVERY,
             1);

    size_t report =
        pfcp_open(&out, path->is_down ? IE_PATH_FAILURE_REPORT : IE_PATH_RECOVERY_REPORT);
    size_t peer = pfcp_open(&out, IE_REMOTE_GTPU_PEER);

    pfcp_put(&out, ip_addr_is_v6(path->peer) ? HAS_V6 : HAS_V4, 1);
    pfcp_put_address(&out, path->peer);
    pfcp_close(&out, peer);
    pfcp_close(&out, report);
    association_send(n4, association, request, &out);
}

static void supervise_path(struct n4 *n4, struct path *path)
{
    unsigned events = path_step(path, n4->now, (uint64_t)n4->settings->echo_s * MS_PER_SECOND);
    char text[INET6_ADDRSTRLEN];

    if (events & PATH_NEEDS_ECHO)
        n4->io->send_echo(path->peer);
    if (!(events & PATH_HAS_CHANGED))
        return;
    n4_log(n4, n4->now, "the GTP-U peer %s %s; tunnels: %zu", ip_addr_text(path->peer, text),
           path->is_down ? "does not answer echo requests" : "answers again", path->tunnels);
    for (unsigned i = 0; i < MAX_ASSOCIATIONS; i++)
        if ((path->associations & 1U << i) && n4->associations[i].node.length > 0)
            report_path(n4, &n4->associations[i], path);
}

void n4_supervise(struct n4 *n4, uint64_t now)
{
    n4->now = now;
    EACH_ASSOCIATION (one, n4) {
        retransmit(n4, one);
        if (one->node.length > 0 && now >= one->heartbeat_at)
            send_heartbeat(n4, one);
    }
    for (size_t i = 0; i < index_size(&n4->table.paths); i++)
        if (n4->table.paths.entries[i].value)
            supervise_path(n4, n4->table.paths.entries[i].value);
}
