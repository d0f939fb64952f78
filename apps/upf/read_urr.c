/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a URR (TS 29.244, clauses 7.5.2.4 and 7.5.4.4). */
#include "apps/common/timing.h"
#include "apps/upf/edit.h"
#include "apps/upf/usage.h"

enum {
    KNOWN_TRIGGERS = TRIGGER_PERIOD | TRIGGER_VOLUME_THRESHOLD | TRIGGER_TIME_THRESHOLD |
                     TRIGGER_QUOTA_HOLDING | TRIGGER_START | TRIGGER_VOLUME_QUOTA |
                     TRIGGER_TIME_QUOTA | ASKS_QUOTA_VALIDITY,
};

static const uint16_t unsupported[] = {IE_MONITORING_TIME,
                                       IE_INACTIVITY_TIME,
                                       IE_DROPPED_THRESHOLD,
                                       IE_LINKED_URR_ID,
                                       IE_FAR_ID,
                                       IE_TIME_QUOTA_MECHANISM,
                                       IE_AGGREGATED_URRS,
                                       IE_EVENT_QUOTA,
                                       IE_EVENT_THRESHOLD,
                                       IE_NUMBER_OF_REPORTS,
                                       0};

static void create(struct edit *edit, struct rule *rule)
{
    struct session *draft = edit->draft;
    const struct rule *other;
    uint64_t taken = 0;

    EACH_RULE (other, draft, rules_of_kind(draft, RULE_URR) & ~rule_bit(draft, rule))
        taken |= UINT64_C(1) << other->urr.usage;
    rule->urr.usage = (uint8_t)__builtin_ctzll(~taken);
    rule->urr.last_packet_at = (uint32_t)edit->now;
    if (rule->urr.usage >= draft->usage_count)
        draft->usage_count = rule->urr.usage + 1;
    *usage_of(draft, rule) = (struct usage){.quota_end = {NEVER, NEVER, NEVER, NEVER},
                                            .time_quota = NEVER,
                                            .valid_until = NEVER,
                                            .since = pfcp_now()};
}

static uint64_t milliseconds_in(struct pfcp_ie ie)
{
    return ie.left > 0 ? pfcp_number(ie, 4) * MS_PER_SECOND : 0;
}

/* Reads the volumes of one element and the time of another. Returns a bit for each that is set. */
static unsigned read_amounts(struct pfcp_ie volume, struct pfcp_ie time, uint64_t amounts[AMOUNTS])
{
    unsigned flags = volume.left > 0 ? (unsigned)pfcp_take(&volume, 1) : 0;

    for (enum amount which = 0; which < AMOUNT_TIME; which++)
        amounts[which] = flags & 1U << which ? pfcp_take(&volume, 8) : NEVER;
    amounts[AMOUNT_TIME] = time.left > 0 ? milliseconds_in(time) : NEVER;
    return (volume.at ? VOLUME_ALL : 0) | (time.at ? 1U << AMOUNT_TIME : 0);
}

static void read_thresholds(struct usage *usage, struct pfcp_ie group)
{
    uint64_t amounts[AMOUNTS];
    unsigned given = read_amounts(pfcp_find(group, IE_VOLUME_THRESHOLD),
                                  pfcp_find(group, IE_TIME_THRESHOLD), amounts);

    for (enum amount which = 0; which < AMOUNTS; which++) {
        if (given & 1U << which) {
            usage->threshold[which] = amounts[which] == NEVER ? 0 : amounts[which];
            usage->threshold_from[which] = usage->reported[which];
        }
    }
}

/*
 * A quota covers what has been used since the last report. Open5GS withdraws one by its trigger
 * alone.
 */
static void read_quotas(struct edit *edit, struct rule *rule, struct pfcp_ie group,
                        uint32_t withdrawn)
{
    struct usage *usage = usage_of(edit->draft, rule);
    struct pfcp_ie validity = pfcp_find(group, IE_QUOTA_VALIDITY_TIME);
    struct pfcp_ie holding = pfcp_find(group, IE_QUOTA_HOLDING_TIME);
    uint64_t amounts[AMOUNTS];
    unsigned given =
        read_amounts(pfcp_find(group, IE_VOLUME_QUOTA), pfcp_find(group, IE_TIME_QUOTA), amounts);

    /* free5GC says that there is no credit by the trigger without a quota. */
    if (!(given & VOLUME_ALL) && (usage->triggers & TRIGGER_VOLUME_QUOTA) &&
        usage->quota_end[AMOUNT_TOTAL] == NEVER && usage->quota_end[AMOUNT_UPLINK] == NEVER &&
        usage->quota_end[AMOUNT_DOWNLINK] == NEVER) {
        amounts[AMOUNT_TOTAL] = 0;
        given |= VOLUME_ALL;
    }

    bool grants = given || validity.at;

    given |= (withdrawn & TRIGGER_VOLUME_QUOTA ? VOLUME_ALL : 0) |
             (withdrawn & TRIGGER_TIME_QUOTA ? 1U << AMOUNT_TIME : 0);
    for (enum amount which = 0; which < AMOUNTS; which++)
        if ((given & 1U << which) && __builtin_add_overflow(usage->reported[which], amounts[which],
                                                            &usage->quota_end[which]))
            usage->quota_end[which] = NEVER;
    if (validity.at)
        usage->validity = milliseconds_in(validity);
    if (holding.at)
        usage->holding_time = milliseconds_in(holding);
    if (!grants && !given)
        return;

    /* Open5GS repeats only what has changed, so a new grant renews the rest of the old one. */
    if (!(given & 1U << AMOUNT_TIME) && usage->time_quota != NEVER)
        usage->quota_end[AMOUNT_TIME] = usage->reported[AMOUNT_TIME] + usage->time_quota;
    else
        usage->time_quota = amounts[AMOUNT_TIME];
    usage->valid_until = usage->validity ? edit->now + usage->validity : NEVER;
    usage->is_quota_void = false;
    rule->urr.last_packet_at = usage->holding_time ? (uint32_t)edit->now : rule->urr.last_packet_at;

    /* A grant of nothing is not reported as used up, or the SMF would ask again at once. */
    usage->is_quota_reported = false;
    for (enum amount which = 0; which < AMOUNTS; which++)
        usage->is_quota_reported |= usage->quota_end[which] <= usage->reported[which];
}

static uint32_t read_triggers(struct pfcp_ie ie)
{
    size_t size = ie.left >= 3 ? 3 : 2; /* Release 15 has two bytes */
    uint32_t asked = (uint32_t)pfcp_number(ie, size) << (3 - size) * 8;

    if (asked & ~KNOWN_TRIGGERS)
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    return (asked & ~ASKS_QUOTA_VALIDITY) |
           (asked & ASKS_QUOTA_VALIDITY ? TRIGGER_QUOTA_VALIDITY : 0);
}

void read_urr(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    if (is_new)
        create(edit, rule);

    struct usage *usage = usage_of(edit->draft, rule);
    struct pfcp_ie ie = edit_element(group, IE_MEASUREMENT_METHOD, is_new);
    uint32_t earlier_triggers = usage->triggers;

    usage_advance(&rule->urr, usage, edit->now);
    pfcp_refuse_any(group, unsupported);
    if (ie.at && ((usage->method = (uint8_t)pfcp_number(ie, 1)) & MEASURE_EVENTS))
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    if ((ie = edit_element(group, IE_REPORTING_TRIGGERS, is_new)).at)
        usage->triggers = read_triggers(ie);
    if ((ie = pfcp_find(group, IE_MEASUREMENT_INFORMATION)).at) {
        usage->information = ie.left > 0 ? (uint8_t)pfcp_number(ie, 1) : 0;
        rule->urr.is_before_qos = usage->information & MEASURE_BEFORE_QOS;
        rule->urr.is_inactive = usage->information & MEASURE_INACTIVE;
    }
    if ((ie = pfcp_find(group, IE_MEASUREMENT_PERIOD)).at && milliseconds_in(ie) != usage->period)
        usage->period_end = edit->now + (usage->period = milliseconds_in(ie));
    read_thresholds(usage, group);
    read_quotas(edit, rule, group, earlier_triggers & ~usage->triggers);
    usage_advance(&rule->urr, usage, edit->now);
}
