/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/listing.h"
#include "poller/engine/engine.h"

#include "lib/base/json.h"
#include "lib/qos/offload.h"
#include "lib/qos/slices.h"
#include "lib/qos/store.h"
#include "poller/qos/classifier.h"

enum { PAGE_RULES = 1000 };

bool listing_count(const struct rule *rule, uint64_t *packets, uint64_t *bytes)
{
    struct rule_spec spec;

    store_describe(rule, &spec);
    *packets = load_relaxed(&rule->packets);
    *bytes = load_relaxed(&rule->bytes);
    return offload_count(rule, &spec.mask, packets, bytes);
}

static json_t *describe_rule(const struct rule *rule)
{
    struct rule_spec spec;
    char text[RULE_TEXT_SIZE];
    uint64_t packets;
    uint64_t bytes;
    bool is_in_xdp = listing_count(rule, &packets, &bytes);

    store_describe(rule, &spec);
    memcpy(spec.slice, slices_get(rule->actions.slice)->name, sizeof(spec.slice));
    rule_write(&spec, text);
    return json_pack("{s:i, s:s, s:I, s:I, s:b}", "id", rule->id, "rule", text, "packets",
                     (json_int_t)packets, "bytes", (json_int_t)bytes, "in_xdp", is_in_xdp);
}

json_t *listing_of_rules(uint32_t from)
{
    json_t *rules = json_array();
    const struct rule *rule = store_next(from);

    for (; rule && json_array_size(rules) < PAGE_RULES; rule = store_next(rule->id + 1))
        json_array_append_new(rules, describe_rule(rule));
    return json_pack("{s:o, s:o}", "rules", rules, "next",
                     rule ? json_integer(rule->id) : json_null());
}

struct lane_totals {
    struct lane_counters counters;
    uint64_t waiting;
};

/* Under engine_lock(). */
static void add_up(const struct classifier *classifier, unsigned slice,
                   struct lane_totals totals[DIRECTIONS][LANES])
{
    for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
        for (unsigned lane = 0; lane < LANES; lane++) {
            const struct lane_counters *own = &classifier->counters[slice][direction][lane];
            struct lane_counters *sum = &totals[direction][lane].counters;

            *sum = (struct lane_counters){sum->packets + own->packets, sum->bytes + own->bytes,
                                          sum->dropped + own->dropped,
                                          sum->overflowed + own->overflowed};
        }
    }
    for (uint64_t left = classifier->busy_sched_queues; left; left &= left - 1) {
        const struct sched_queue *sched_queue = &classifier->sched_queues[__builtin_ctzll(left)];

        for (unsigned lane = 0; lane < LANES; lane++)
            totals[sched_queue->sock ? INBOUND : OUTBOUND][lane].waiting +=
                sched_queue->scheduler.lanes[slice][lane].count;
    }
}

static json_t *describe_lanes(const struct lane_totals totals[LANES])
{
    json_t *lanes = json_array();

    for (unsigned i = 0; i < LANES; i++) {
        json_t *lane = json_pack("{s:i}", "lane", i);

        json_set_count(lane, "packets", totals[i].counters.packets);
        json_set_count(lane, "bytes", totals[i].counters.bytes);
        json_set_count(lane, "dropped", totals[i].counters.dropped);
        json_set_count(lane, "overflowed", totals[i].counters.overflowed);
        json_set_count(lane, "waiting", totals[i].waiting);
        json_array_append_new(lanes, lane);
    }
    return lanes;
}

static json_t *describe_slice(const struct shared *shared, unsigned place)
{
    const struct slice_spec *spec = slices_get(place);
    struct lane_totals totals[DIRECTIONS][LANES] = {0};

    if (engine_lock(shared->engines[0])) {
        for (unsigned i = 0; i < shared->engine_count && shared->engines[i]->classifier; i++)
            add_up(shared->engines[i]->classifier, place, totals);
        engine_unlock(shared->engines[0]);
    }
    return json_pack("{s:s, s:i, s:I, s:I, s:i, s:o, s:o}", "name", spec->name, "priority",
                     spec->priority, "guaranteed", (json_int_t)spec->guaranteed, "max",
                     (json_int_t)spec->max, "rules", store_slice_users(place), "in",
                     describe_lanes(totals[INBOUND]), "out", describe_lanes(totals[OUTBOUND]));
}

json_t *listing_of_slices(const struct shared *shared)
{
    json_t *slices = json_array();
    json_t *nodes = json_array();

    for (unsigned place = 0; place < MAX_SLICES; place++)
        if (slices_get(place)->name[0])
            json_array_append_new(slices, describe_slice(shared, place));
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        for (unsigned i = 0; i < shared->policy.overflow[family].count; i++)
            json_array_append_new(
                nodes, json_address(&shared->policy.overflow[family].entries[i].address));
    return json_pack("{s:o, s:o}", "slices", slices, "overflow", nodes);
}
