/* SPDX-License-Identifier: BSD-3-Clause */
/* The sessions as JSON, for udpdk-ctl. Only this thread changes them, so the workers go on. */
#include "apps/upf/status.h"
#include "apps/upf/usage.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

enum { PAGE_SESSIONS = 64, PAGE_END_SIZE = 64 };

static const char *const interfaces[] = {"access", "core", "n6", "smf"};

static void set_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void set_teid(json_t *object, uint32_t teid)
{
    json_object_set_new(object, "teid", json_sprintf("0x%08" PRIx32, teid));
}

static json_t *json_address(struct ip_addr address)
{
    char text[INET6_ADDRSTRLEN];

    return json_string(ip_addr_text(address, text));
}

static json_t *json_prefix(struct prefix prefix)
{
    char text[PREFIX_TEXT_SIZE];

    return json_string(prefix_text(&prefix, text));
}

static json_t *ids_of(const struct session *session, uint64_t bits)
{
    json_t *ids = json_array();
    const struct rule *rule;

    EACH_RULE (rule, session, bits)
        json_array_append_new(ids, json_integer(rule->id));
    return ids;
}

static void describe_pdr(json_t *row, const struct session *session, const struct rule *rule)
{
    const struct pdr *pdr = &rule->pdr;

    json_object_set_new(row, "from", json_string(interfaces[pdr->source]));
    if (pdr->teid)
        set_teid(row, pdr->teid);
    set_number(row, "precedence", pdr->precedence);
    if (pdr->filters)
        set_number(row, "filters", (uint64_t)__builtin_popcountll(pdr->filters));
    if (pdr->container)
        set_number(row, "qfi", pdr->qfi);
    set_number(row, "far", session->rules[pdr->far].id);
    json_object_set_new(row, "qers", ids_of(session, pdr->qers));
    json_object_set_new(row, "urrs", ids_of(session, pdr->urrs));
}

static void describe_far(json_t *row, const struct session *session, const struct rule *rule)
{
    const struct far *far = &rule->far;

    (void)session;
    json_object_set_new(row, "action",
                        json_string(far->action & ACTION_FORWARD  ? "forward"
                                    : far->action & ACTION_BUFFER ? "buffer"
                                                                  : "drop"));
    if ((far->action & ACTION_FORWARD) || tunnel_exists(&far->tunnel))
        json_object_set_new(row, "to", json_string(interfaces[far->destination]));
    if (tunnel_exists(&far->tunnel)) {
        set_teid(row, far->tunnel.teid);
        json_object_set_new(row, "peer", json_address(far->tunnel.peer));
    }
}

static void describe_qer(json_t *row, const struct session *session, const struct rule *rule)
{
    static const char *const gates[] = {"uplink_closed", "downlink_closed"};
    static const char *const rates[] = {"uplink_kbps", "downlink_kbps"};
    const struct qer *qer = &rule->qer;

    (void)session;
    if (qer->has_qfi)
        set_number(row, "qfi", qer->qfi);
    for (enum direction direction = UPLINK; direction < DIRECTIONS; direction++) {
        if (qer->is_closed[direction])
            json_object_set_new(row, gates[direction], json_true());
        if (qer->ns_per_byte[direction] > 0)
            set_number(
                row, rates[direction],
                (uint64_t)(int64_t)(NS_PER_BYTE_AT_1_KBPS / qer->ns_per_byte[direction] + 0.5));
    }
    if (qer->guaranteed_kbps)
        set_number(row, "guaranteed_kbps", qer->guaranteed_kbps);
}

static void describe_urr(json_t *row, const struct session *session, const struct rule *rule)
{
    const struct usage *usage = usage_of(session, rule);
    uint64_t total = usage_amount(&rule->urr, usage, AMOUNT_TOTAL);

    set_number(row, "uplink_bytes", rule->urr.bytes[UPLINK]);
    set_number(row, "downlink_bytes", rule->urr.bytes[DOWNLINK]);
    set_number(row, "reports", usage->reports);
    if (usage->quota_end[AMOUNT_TOTAL] != NEVER && total < usage->quota_end[AMOUNT_TOTAL])
        set_number(row, "quota_left", usage->quota_end[AMOUNT_TOTAL] - total);
    if (usage_is_exhausted(&rule->urr, usage))
        json_object_set_new(row, "exhausted", json_true());
}

static json_t *describe_rules(const struct session *session)
{
    static const struct {
        const char *name;
        void (*describe)(json_t *row, const struct session *session, const struct rule *rule);
    } kinds[] = {
        {"pdr", describe_pdr}, {"far", describe_far}, {"qer", describe_qer}, {"urr", describe_urr}};
    json_t *rows = json_array();
    const struct rule *rule;

    for (enum rule_kind kind = RULE_PDR; kind <= RULE_URR; kind++) {
        EACH_RULE (rule, session, rules_of_kind(session, kind)) {
            json_t *row = json_pack("{s:I}", kinds[kind].name, (json_int_t)rule->id);

            kinds[kind].describe(row, session, rule);
            json_array_append_new(rows, row);
        }
    }
    return rows;
}

static json_t *describe(const struct session *session)
{
    json_t *addresses = json_array();
    json_t *routes = json_array();
    const struct rule *rule;

    if (session->ue4)
        json_array_append_new(addresses, json_address(ip_addr_v4(session->ue4)));
    if (session->ue6)
        json_array_append_new(addresses, json_prefix(prefix_make(AF_INET6, &session->ue6, 64)));
    EACH_RULE (rule, session, rules_of_kind(session, RULE_ROUTE))
        json_array_append_new(routes, json_prefix(rule->route.prefix));
    return json_pack("{s:I, s:o, s:o, s:o, s:I, s:I, s:o}", "seid", (json_int_t)session->seid, "ue",
                     addresses, "routes", routes, "smf", json_address(session->smf), "uplink_bytes",
                     (json_int_t)session->bytes[UPLINK], "downlink_bytes",
                     (json_int_t)session->bytes[DOWNLINK], "rules", describe_rules(session));
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The SEIDs in order, as they were when the latest listing began. */
static struct {
    uint64_t *seids;
    size_t count;
} snapshot;

static bool take_snapshot(const struct index *all)
{
    free(snapshot.seids);
    snapshot.count = 0;
    snapshot.seids = calloc(all->count + 1, sizeof(*snapshot.seids));
    if (!snapshot.seids)
        return false;
    for (size_t i = 0; i < index_size(all); i++)
        if (all->entries[i].value)
            snapshot.seids[snapshot.count++] = all->entries[i].key;
    qsort(snapshot.seids, snapshot.count, sizeof(*snapshot.seids), compare);
    return true;
}

size_t list_sessions(uint64_t from, char *json, size_t room, void *context)
{
    const struct index *all = &((const struct n4 *)context)->table.by_seid;
    size_t length = (size_t)snprintf(json, room, "{\"sessions\": [");
    size_t at = 0;

    if ((from == 0 || !snapshot.seids) && !take_snapshot(all))
        return 0;
    for (size_t step = snapshot.count; step > 0; step /= 2)
        while (at + step <= snapshot.count && snapshot.seids[at + step - 1] < from)
            at += step;
    for (unsigned listed = 0; at < snapshot.count && listed < PAGE_SESSIONS; at++) {
        const struct session *session = index_find(all, snapshot.seids[at]);

        if (!session)
            continue;

        json_t *row = describe(session);
        size_t left = room - PAGE_END_SIZE - length;
        size_t size = json_dumpb(row, json + length + 1, left, JSON_COMPACT);

        json_decref(row);
        if (size == 0 || size >= left)
            break;
        json[length] = listed++ > 0 ? ',' : ' ';
        length += 1 + size;
    }
    return length + (size_t)snprintf(json + length, room - length, "], \"next\": %" PRIu64 "}",
                                     at < snapshot.count ? snapshot.seids[at] : 0);
}
