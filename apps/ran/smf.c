/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/smf.h"

#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

enum { TRIES = 4, MOST_PASSING = 1 << 20, CHECK_GAP_NS = 10000000 };

#define RETRY_NS NS_PER_SECOND

static struct pfcp_writer out;

/* Our address towards `peer`. Zero after complaining. */
static in_addr_t reach(in_addr_t peer)
{
    char text[INET_ADDRSTRLEN];
    in_addr_t source = source_for(peer);

    if (!source)
        complain("cannot reach %s: %s", inet_ntop(AF_INET, &peer, text, sizeof(text)),
                 strerror(errno));
    return source;
}

static void push(const struct smf *smf, struct ue_queue *queue, uint32_t ue)
{
    queue->entries[queue->tail++ % smf->passing_count] = ue;
}

static uint32_t first_in(const struct smf *smf, const struct ue_queue *queue)
{
    return queue->entries[queue->head % smf->passing_count];
}

bool smf_start(struct smf *smf, const struct plan *plan, struct tallies *tallies)
{
    double needed = plan->churn > 0 ? plan->churn * plan->hold + EXCHANGES * WINDOW : 0;
    uint32_t room = plan_ue_count(plan) - plan->sessions;

    room = room < MOST_PASSING ? room : MOST_PASSING;
    *smf = (struct smf){
        .peering = {plan, reach(plan->upf.sin_addr.s_addr), pfcp_now(), .gnb = plan->gnb},
        .tallies = tallies,
        .passing_count = needed < room ? (uint32_t)needed : room,
        .sequence = (uint32_t)now_ns()};
    smf->ues = calloc(plan->sessions + smf->passing_count + 1, sizeof(*smf->ues));
    smf->absent.entries = calloc(smf->passing_count + 1, sizeof(uint32_t));
    smf->staying.entries = calloc(smf->passing_count + 1, sizeof(uint32_t));
    if (!smf->ues || !smf->absent.entries || !smf->staying.entries) {
        complain("out of memory");
        return false;
    }
    for (uint32_t i = 0; i < smf->passing_count; i++)
        push(smf, &smf->absent, plan->sessions + i);

    return smf->peering.smf && (smf->fd = open_udp(ip_addr_v4(smf->peering.smf), PFCP_PORT,
                                                   (struct socket_plan){0})) >= 0;
}

void smf_stop(struct smf *smf)
{
    free(smf->ues);
    free(smf->absent.entries);
    free(smf->staying.entries);
}

static void send_out(const struct smf *smf, const struct sockaddr_in *to)
{
    udpdk_sendto(smf->fd, out.bytes, out.length, 0, (const struct sockaddr *)to, sizeof(*to));
}

static void try(struct smf *smf, struct exchange *exchange)
{
    exchange->tries++;
    request_write(&smf->peering, exchange->type, exchange->sequence, exchange->ue,
                  &smf->ues[exchange->ue], &out);
    send_out(smf, &smf->peering.plan->upf);
}

void smf_request(struct smf *smf, uint8_t type, uint32_t ue)
{
    struct exchange *exchange;

    do
        smf->sequence = (smf->sequence + 1) & PFCP_SEQUENCE_MASK;
    while ((exchange = &smf->exchanges[smf->sequence % EXCHANGES])->type);
    *exchange = (struct exchange){type, 0, smf->sequence, ue, now_ns()};
    smf->open_count++;
    try(smf, exchange);
}

bool smf_admit(struct smf *smf)
{
    if (!smf_has_room(smf) || smf->absent.head == smf->absent.tail)
        return false;
    smf_request(smf, PFCP_ESTABLISHMENT, first_in(smf, &smf->absent));
    smf->absent.head++;
    return true;
}

/* Only the first failure is printed. `cause` is zero if there was no answer. */
static void fail(struct smf *smf, uint8_t type, unsigned cause)
{
    static bool has_complained;
    const char *what = type == PFCP_ESTABLISHMENT  ? "an establishment"
                       : type == PFCP_MODIFICATION ? "a modification"
                       : type == PFCP_DELETION     ? "a deletion"
                                                   : "the association";
    char text[ADDRESS_TEXT_SIZE];

    format_address(&smf->peering.plan->upf, text);
    if (!has_complained && cause)
        complain("%s fails at %s: %s (cause %u)", what, text, pfcp_cause_text(cause), cause);
    else if (!has_complained)
        complain("%s gets no answer from %s", what, text);
    has_complained = true;
    smf->tallies->current->failures++;
}

static void go_on(struct smf *smf, struct exchange done, bool is_accepted, uint64_t now)
{
    const struct plan *plan = smf->peering.plan;
    struct ue *ue = &smf->ues[done.ue];
    bool is_passing = done.ue >= plan->sessions;

    if (done.type == PFCP_ESTABLISHMENT && is_accepted) {
        smf->sessions++;
        smf_request(smf, PFCP_MODIFICATION, done.ue);
    } else if (done.type == PFCP_MODIFICATION && is_passing) {
        ue->leaves_at = now + (uint64_t)(plan->hold * NS_PER_SECOND);
        push(smf, &smf->staying, done.ue);
    } else if (done.type == PFCP_ESTABLISHMENT || done.type == PFCP_DELETION) {
        smf->sessions -= done.type == PFCP_DELETION;
        ue->seid = 0;
        if (is_passing)
            push(smf, &smf->absent, done.ue);
    }
}

static struct exchange end_exchange(struct smf *smf, struct exchange *exchange)
{
    struct exchange done = *exchange;

    exchange->type = 0;
    smf->open_count--;
    return done;
}

void smf_tick(struct smf *smf, uint64_t now, uint64_t leaving_ns)
{
    while (smf_has_room(smf) && smf->staying.head < smf->staying.tail &&
           smf->ues[first_in(smf, &smf->staying)].leaves_at <= leaving_ns) {
        smf_request(smf, PFCP_DELETION, first_in(smf, &smf->staying));
        smf->staying.head++;
    }
    if (now - smf->checked_at < CHECK_GAP_NS)
        return;
    smf->checked_at = now;
    for (struct exchange *exchange = smf->exchanges; exchange < smf->exchanges + EXCHANGES;
         exchange++) {
        if (!exchange->type || now < exchange->began_at + exchange->tries * RETRY_NS)
            continue;
        if (exchange->tries < TRIES) {
            smf->tallies->current->repeats++;
            try(smf, exchange);
        } else {
            smf->is_silent = true;
            fail(smf, exchange->type, 0);
            go_on(smf, end_exchange(smf, exchange), false, now);
        }
    }
}

static void read_association(struct smf *smf, struct pfcp_ie body)
{
    struct peering *peering = &smf->peering;
    struct pfcp_ie features = pfcp_find(body, IE_UP_FEATURES);
    struct pfcp_ie resources = pfcp_find(body, IE_UP_RESOURCES);
    unsigned flags = (unsigned)pfcp_take(&resources, 1);
    uint32_t range = flags & RESOURCES_RANGE_BITS ? (uint32_t)pfcp_take(&resources, 1) : 0;
    in_addr_t named = flags & RESOURCES_V4 ? pfcp_take_ipv4(&resources) : 0;

    peering->upf_chooses_teids = pfcp_number(features, 1) << 24 & FEATURE_CHOOSES_TEID;
    peering->teid_base = range ? range << (32 - ((flags & RESOURCES_RANGE_BITS) >> 2)) : 0;
    peering->n3 = peering->plan->n3 ? peering->plan->n3
                  : named           ? named
                                    : peering->plan->upf.sin_addr.s_addr;
    smf->is_associated = true;
}

static void read_establishment(struct smf *smf, uint32_t number, struct pfcp_ie body)
{
    struct peering *peering = &smf->peering;
    struct pfcp_ie f_seid = pfcp_need(body, IE_F_SEID);
    struct ue *ue = &smf->ues[number];

    pfcp_take(&f_seid, 1);
    *ue = (struct ue){.seid = pfcp_take(&f_seid, 8),
                      .teid = peering->upf_chooses_teids ? 0 : peering->teid_base + ue_id(number),
                      .n3 = peering->n3};
    for (struct pfcp_ie rest = body, pdr;
         peering->upf_chooses_teids && pfcp_next(&rest, IE_CREATED_PDR, &pdr);) {
        struct pfcp_ie f_teid = pfcp_find(pdr, IE_F_TEID);

        if (pfcp_number(pfcp_need(pdr, IE_PDR_ID), 2) == UPLINK_RULE &&
            (pfcp_take(&f_teid, 1) & F_TEID_V4)) {
            ue->teid = (uint32_t)pfcp_take(&f_teid, 4);
            ue->n3 = pfcp_take_ipv4(&f_teid);
        }
    }
    if (!ue->teid)
        pfcp_refuse(body, CAUSE_CONDITIONAL_MISSING);
    if (!peering->gnb && !body.fault->cause && !(peering->gnb = reach(ue->n3)))
        peering->gnb = peering->smf;
}

static void take_response(struct smf *smf, struct exchange done, struct pfcp_message *response,
                          uint64_t now)
{
    unsigned cause = (unsigned)pfcp_number(pfcp_need(response->body, IE_CAUSE), 1);

    if (cause == CAUSE_ACCEPTED && done.type == PFCP_ASSOCIATION_SETUP)
        read_association(smf, response->body);
    if (cause == CAUSE_ACCEPTED && done.type == PFCP_ESTABLISHMENT)
        read_establishment(smf, done.ue, response->body);
    cause = response->fault.cause ? response->fault.cause : cause;
    if (cause != CAUSE_ACCEPTED)
        fail(smf, done.type, cause);
    else if (done.type >= PFCP_ESTABLISHMENT)
        histogram_add(&smf->tallies->current
                           ->delays[DELAY_ESTABLISHMENT + (done.type - PFCP_ESTABLISHMENT) / 2],
                      now - done.began_at);
    smf->is_silent = false;
    go_on(smf, done, cause == CAUSE_ACCEPTED, now);
}

void smf_receive(struct smf *smf, const struct udpdk_buffer *datagram, uint64_t now)
{
    struct pfcp_message message;

    if (!pfcp_read(datagram->data, datagram->length, &message))
        return;

    struct exchange *exchange = &smf->exchanges[message.sequence % EXCHANGES];

    if (message.type == PFCP_HEARTBEAT) {
        pfcp_begin(&out, PFCP_HEARTBEAT + 1, 0, message.sequence);
        pfcp_add(&out, IE_RECOVERY_TIME, smf->peering.started_at, 4);
        send_out(smf, &datagram->address.v4);
    } else if (message.type == PFCP_REPORT) {
        bool is_ours = message.seid - 1 < smf->peering.plan->sessions + smf->passing_count;
        uint64_t seid = is_ours ? smf->ues[message.seid - 1].seid : 0;

        pfcp_begin(&out, PFCP_REPORT + 1, seid, message.sequence);
        pfcp_add(&out, IE_CAUSE, seid ? CAUSE_ACCEPTED : CAUSE_NO_SESSION, 1);
        send_out(smf, &datagram->address.v4);
    } else if (exchange->type && exchange->type + 1 == message.type &&
               exchange->sequence == message.sequence) {
        take_response(smf, end_exchange(smf, exchange), &message, now);
    }
}
