/* SPDX-License-Identifier: BSD-3-Clause */
/* Session reports: usage, downlink data and error indications (TS 29.244, clause 7.5.8). */
#include "apps/upf/n4.h"
#include "apps/upf/usage.h"

enum {
    SESSIONS_AT_ONCE = 32, /* while the workers are paused */
    URRS_IN_A_REPORT = 8,  /* Open5GS reads no more */
    BUSY_WAIT_MS = 50,
    SILENT_WAIT_MS = 2000,
};

static struct pfcp_writer out;

/* What a session has to report. The bitmaps are of rules. */
struct news {
    uint64_t urrs;
    uint64_t fars;
    bool has_data;
    uint64_t next_at; /* if it has nothing */
};

static struct news look_at(struct session *session, uint64_t now)
{
    struct news news = {.has_data = session->notice_at && session->notice_at <= now,
                        .next_at = session->notice_at ? session->notice_at : NEVER};

    for (struct rule *rule = session->rules; rule < session->rules + session->rule_count; rule++) {
        if (rule->kind == RULE_FAR && rule->far.is_unknown_to_peer && !rule->far.is_error_reported)
            news.fars |= rule_bit(session, rule);
        if (rule->kind != RULE_URR)
            continue;

        struct usage *usage = usage_of(session, rule);

        usage_advance(&rule->urr, usage, now);

        uint64_t next_at = usage_next(&rule->urr, usage, now);

        news.next_at = next_at < news.next_at ? next_at : news.next_at;
        if (usage_triggers(&rule->urr, usage, now) &&
            __builtin_popcountll(news.urrs) < URRS_IN_A_REPORT)
            news.urrs |= rule_bit(session, rule);
    }
    return news;
}

static bool has_any(const struct news *news)
{
    return news->urrs || news->fars || news->has_data;
}

void n4_schedule(struct n4 *n4, struct session *session)
{
    struct news news = look_at(session, n4->now);

    session->is_due = has_any(&news);
    timers_set(&n4->table.timers, session, has_any(&news) ? 0 : news.next_at);
}

static void add_error_indications(struct session *session, uint64_t fars)
{
    size_t opened = pfcp_open(&out, IE_ERROR_INDICATION_REPORT);
    const struct tunnel *last = NULL;
    struct rule *rule;

    EACH_RULE (rule, session, fars) {
        if (!last || !tunnel_equal(last, &rule->far.tunnel))
            pfcp_add_f_teid(&out, rule->far.tunnel.teid, rule->far.tunnel.peer,
                            (struct ip_addr){{0}});
        last = &rule->far.tunnel;
        rule->far.is_error_reported = true;
    }
    pfcp_close(&out, opened);
}

static void write_report(struct session *session, const struct news *news, uint32_t sequence,
                         uint64_t now)
{
    struct rule *rule;

    pfcp_begin(&out, PFCP_REPORT, session->smf_seid, sequence);
    pfcp_add(&out, IE_REPORT_TYPE,
             (news->has_data ? REPORT_DOWNLINK_DATA : 0) | (news->urrs ? REPORT_USAGE : 0) |
                 (news->fars ? REPORT_ERROR_INDICATION : 0),
             1);
    if (news->has_data) {
        size_t opened = pfcp_open(&out, IE_DOWNLINK_DATA_REPORT);

        pfcp_add(&out, IE_PDR_ID, session->notice_pdr, 2);
        pfcp_close(&out, opened);
        session->notice_at = 0;
    }
    EACH_RULE (rule, session, news->urrs) {
        size_t opened = pfcp_open(&out, IE_USAGE_REPORT);

        usage_report(session, rule, usage_triggers(&rule->urr, usage_of(session, rule), now), now,
                     &out);
        pfcp_close(&out, opened);
    }
    if (news->fars)
        add_error_indications(session, news->fars);
}

/* While its SMF's window is full, a session waits, and its usage adds up. */
static void serve(struct n4 *n4, struct session *session)
{
    struct association *association = &n4->associations[session->association];
    struct news news = look_at(session, n4->now);

    if (has_any(&news)) {
        struct request *request = requests_begin(&association->requests, PFCP_REPORT, session->smf);

        if (!request) {
            session->is_due = true;
            timers_set(&n4->table.timers, session,
                       n4->now + (association->is_silent ? SILENT_WAIT_MS : BUSY_WAIT_MS));
            return;
        }
        request->seid = session->seid;
        request->is_persistent = news.urrs != 0;
        write_report(session, &news, request->sequence, n4->now);
        association_send(n4, association, request, &out);
    }
    n4_schedule(n4, session);
}

void n4_report(struct n4 *n4, uint64_t now)
{
    struct session *session;

    n4->now = now;
    for (unsigned i = 0; i < SESSIONS_AT_ONCE && (session = timers_due(&n4->table.timers, now));
         i++)
        serve(n4, session);
}
