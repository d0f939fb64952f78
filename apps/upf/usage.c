/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/usage.h"

#include "apps/common/timing.h"

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint64_t usage_amount(const struct urr *urr, const struct usage *usage, enum amount which)
{
    if (which == AMOUNT_TIME)
        return usage->elapsed;
    return (which != AMOUNT_DOWNLINK ? urr->bytes[UPLINK] : 0) +
           (which != AMOUNT_UPLINK ? urr->bytes[DOWNLINK] : 0);
}

static uint32_t threshold_trigger(enum amount which)
{
    return which == AMOUNT_TIME ? TRIGGER_TIME_THRESHOLD : TRIGGER_VOLUME_THRESHOLD;
}

static uint32_t quota_trigger(enum amount which)
{
    return which == AMOUNT_TIME ? TRIGGER_TIME_QUOTA : TRIGGER_VOLUME_QUOTA;
}

static uint64_t threshold_end(const struct usage *usage, enum amount which)
{
    uint64_t from = usage->threshold_from[which];

    if (!usage->threshold[which] || !(usage->triggers & threshold_trigger(which)))
        return NEVER;
    return from + least(usage->threshold[which], NEVER - from);
}

/* The triggers of the thresholds and quotas that are reached. */
static uint32_t reached(const struct urr *urr, const struct usage *usage)
{
    uint32_t triggers = 0;

    for (enum amount which = 0; which < AMOUNTS; which++) {
        uint64_t amount = usage_amount(urr, usage, which);

        triggers |= amount >= threshold_end(usage, which) ? threshold_trigger(which) : 0;
        triggers |= amount >= usage->quota_end[which] ? quota_trigger(which) : 0;
    }
    return triggers;
}

enum {
    ANY_QUOTA = TRIGGER_VOLUME_QUOTA | TRIGGER_TIME_QUOTA,
    ANY_THRESHOLD = TRIGGER_VOLUME_THRESHOLD | TRIGGER_TIME_THRESHOLD,
};

bool usage_is_exhausted(const struct urr *urr, const struct usage *usage)
{
    return usage->is_quota_void || (reached(urr, usage) & ANY_QUOTA);
}

/* Those that traffic can bring about. */
static uint32_t traffic_triggers(const struct urr *urr, const struct usage *usage)
{
    uint32_t triggers = reached(urr, usage);

    /* An SMF that has had a threshold's report hears of the quota's end only if it has asked. */
    if (usage->is_quota_reported)
        triggers &= ANY_THRESHOLD;
    else if (usage->triggers & ANY_THRESHOLD)
        triggers &= usage->triggers;
    if (usage->has_traffic && !usage->is_start_reported)
        triggers |= usage->triggers & TRIGGER_START;
    return triggers;
}

bool usage_review(struct urr *urr, struct usage *usage, bool is_counted, uint64_t now)
{
    bool starts = !usage->has_traffic && !atomic_exchange(&usage->has_traffic, true);
    uint64_t total = usage_amount(urr, usage, AMOUNT_TOTAL);
    uint64_t room = usage_is_exhausted(urr, usage) ? 0 : NEVER - total;

    if (is_counted && !usage->first_packet_at)
        usage->first_packet_at = now;
    for (enum amount which = 0; which < AMOUNT_TIME; which++) {
        uint64_t end = least(threshold_end(usage, which), usage->quota_end[which]);

        room = least(room, end - least(end, usage_amount(urr, usage, which)));
    }
    urr->review_at = total + room;
    return (starts && (usage->method & MEASURE_DURATION)) || traffic_triggers(urr, usage);
}

void usage_advance(struct urr *urr, struct usage *usage, uint64_t now)
{
    if (usage->elapsed_until && now > usage->elapsed_until)
        usage->elapsed =
            least(usage->elapsed + (now - usage->elapsed_until), usage->quota_end[AMOUNT_TIME]);

    bool runs = (usage->method & MEASURE_DURATION) && !urr->is_inactive &&
                (usage->has_traffic || (usage->information & MEASURE_AT_ONCE)) &&
                !usage_is_exhausted(urr, usage);

    usage->elapsed_until = runs ? now : 0;
    urr->review_at = 0;
}

static uint64_t last_packet_at(const struct urr *urr, uint64_t now)
{
    int32_t age = (int32_t)((uint32_t)now - urr->last_packet_at);

    return age > 0 ? now - least((uint64_t)age, now) : now;
}

static uint64_t holding_end(const struct urr *urr, const struct usage *usage, uint64_t now)
{
    bool applies =
        usage->holding_time && (usage->triggers & TRIGGER_QUOTA_HOLDING) && !usage->is_quota_void;

    return applies ? last_packet_at(urr, now) + usage->holding_time : NEVER;
}

static uint64_t period_end(const struct usage *usage)
{
    return usage->period && (usage->triggers & TRIGGER_PERIOD) ? usage->period_end : NEVER;
}

static uint64_t validity_end(const struct usage *usage)
{
    return usage->triggers & TRIGGER_QUOTA_VALIDITY ? usage->valid_until : NEVER;
}

uint32_t usage_triggers(const struct urr *urr, const struct usage *usage, uint64_t now)
{
    return traffic_triggers(urr, usage) | (now >= period_end(usage) ? TRIGGER_PERIOD : 0) |
           (now >= holding_end(urr, usage, now) ? TRIGGER_QUOTA_HOLDING : 0) |
           (now >= validity_end(usage) ? TRIGGER_QUOTA_VALIDITY : 0);
}

uint64_t usage_next(const struct urr *urr, const struct usage *usage, uint64_t now)
{
    uint64_t next =
        least(least(period_end(usage), validity_end(usage)), holding_end(urr, usage, now));
    uint64_t end = least(threshold_end(usage, AMOUNT_TIME), usage->quota_end[AMOUNT_TIME]);

    if (usage->elapsed_until && end != NEVER)
        next = least(next, now + end - least(end, usage->elapsed));
    return next;
}

static void put_both(struct pfcp_writer *out, uint64_t uplink, uint64_t downlink)
{
    pfcp_put(out, uplink + downlink, 8);
    pfcp_put(out, uplink, 8);
    pfcp_put(out, downlink, 8);
}

static void add_measurements(const struct urr *urr, const struct usage *usage,
                             struct pfcp_writer *out)
{
    bool has_packets = usage->information & MEASURE_PACKETS;

    if (usage->method & MEASURE_VOLUME) {
        size_t opened = pfcp_open(out, IE_VOLUME);

        pfcp_put(out, VOLUME_ALL | (has_packets ? VOLUME_ALL_PACKETS : 0), 1);
        put_both(out, urr->bytes[UPLINK] - usage->reported[AMOUNT_UPLINK],
                 urr->bytes[DOWNLINK] - usage->reported[AMOUNT_DOWNLINK]);
        if (has_packets)
            put_both(out, urr->packets[UPLINK] - usage->reported_packets[UPLINK],
                     urr->packets[DOWNLINK] - usage->reported_packets[DOWNLINK]);
        pfcp_close(out, opened);
    }
    /* A part of a second counts in the report in which it becomes a whole one. */
    if (usage->method & MEASURE_DURATION)
        pfcp_add(out, IE_DURATION,
                 usage->elapsed / MS_PER_SECOND - usage->reported[AMOUNT_TIME] / MS_PER_SECOND, 4);
}

/* Thresholds start again only after one of them is reached, and a quota never does. */
static void start_again(struct urr *urr, struct usage *usage, uint32_t triggers, uint64_t now)
{
    for (enum amount which = 0; which < AMOUNTS; which++) {
        usage->reported[which] = usage_amount(urr, usage, which);
        if (triggers & ANY_THRESHOLD)
            usage->threshold_from[which] = usage->reported[which];
    }
    usage->reported_packets[UPLINK] = urr->packets[UPLINK];
    usage->reported_packets[DOWNLINK] = urr->packets[DOWNLINK];
    usage->first_packet_at = 0;
    usage->is_start_reported |= (triggers & TRIGGER_START) != 0;
    usage->is_quota_reported |= (triggers & ANY_QUOTA) != 0;
    if (triggers & TRIGGER_PERIOD)
        usage->period_end += ((now - usage->period_end) / usage->period + 1) * usage->period;
    if (triggers & (TRIGGER_QUOTA_HOLDING | TRIGGER_QUOTA_VALIDITY)) {
        usage->is_quota_void = true;
        usage->valid_until = NEVER;
        usage->has_traffic = usage->is_start_reported =
            false; /* the next packet asks for a quota */
    }
    usage_advance(urr, usage, now);
}

void usage_report(struct session *session, struct rule *urr, uint32_t triggers, uint64_t now,
                  struct pfcp_writer *out)
{
    struct usage *usage = usage_of(session, urr);
    uint32_t end = pfcp_now();
    uint64_t first = least(usage->first_packet_at, now);

    pfcp_add(out, IE_URR_ID, urr->id, 4);
    pfcp_add(out, IE_REPORT_SEQUENCE, usage->reports++, 4);
    pfcp_add(out, IE_REPORT_TRIGGER, triggers, 3);
    pfcp_add(out, IE_START_TIME, usage->since, 4);
    pfcp_add(out, IE_END_TIME, usage->since = end, 4);
    add_measurements(&urr->urr, usage, out);
    if (first) {
        pfcp_add(out, IE_FIRST_PACKET_TIME, end - (now - first) / MS_PER_SECOND, 4);
        pfcp_add(out, IE_LAST_PACKET_TIME,
                 end - (now - last_packet_at(&urr->urr, now)) / MS_PER_SECOND, 4);
    }
    start_again(&urr->urr, usage, triggers, now);
}
