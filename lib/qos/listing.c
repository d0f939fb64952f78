/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/listing.h"

#include "lib/base/json.h"
#include "lib/qos/rule_text.h"

static json_t *describe_rule(int id, struct rule_info *info)
{
    char text[RULE_TEXT_SIZE];

    memcpy(info->spec.slice, policy_slice(info->spec.actions.slice)->name, SLICE_NAME_SIZE);
    rule_write(&info->spec, text);
    return json_pack("{s:i, s:s, s:I, s:I, s:b}", "id", id, "rule", text, "packets",
                     (json_int_t)info->packets, "bytes", (json_int_t)info->bytes, "in_xdp",
                     info->is_in_xdp);
}

json_t *listing_of_rules(uint32_t from)
{
    enum { PAGE_RULES = 1000 };
    json_t *rules = json_array();
    struct rule_info info;
    int id = rule_store_next(from, &info);

    for (; id > 0 && json_array_size(rules) < PAGE_RULES;
         id = rule_store_next((uint32_t)id + 1, &info))
        json_array_append_new(rules, describe_rule(id, &info));
    return json_pack("{s:o, s:o}", "rules", rules, "next", id > 0 ? json_integer(id) : json_null());
}

static json_t *describe_lanes(const struct lane_totals totals[LANES])
{
    json_t *lanes = json_array();

    for (unsigned i = 0; i < LANES; i++) {
        json_t *lane = json_pack("{s:i}", "lane", i);

        json_set_count(lane, "packets", totals[i].packets);
        json_set_count(lane, "bytes", totals[i].bytes);
        json_set_count(lane, "dropped", totals[i].dropped);
        json_set_count(lane, "overflowed", totals[i].overflowed);
        json_set_count(lane, "waiting", totals[i].waiting);
        json_array_append_new(lanes, lane);
    }
    return lanes;
}

static json_t *describe_slice(unsigned index)
{
    const struct slice_spec *spec = policy_slice(index);
    struct lane_totals totals[DIRECTIONS][LANES] = {0};

    policy_count_slice(index, totals);
    return json_pack("{s:s, s:i, s:I, s:I, s:i, s:o, s:o}", "name", spec->name, "priority",
                     spec->priority, "guaranteed", (json_int_t)spec->guaranteed, "max",
                     (json_int_t)spec->max, "rules", rule_store_slice_users(index), "in",
                     describe_lanes(totals[INBOUND]), "out", describe_lanes(totals[OUTBOUND]));
}

json_t *listing_of_slices(void)
{
    json_t *slices = json_array();
    json_t *nodes = json_array();

    for (unsigned index = 0; index < MAX_SLICES; index++)
        if (policy_slice(index)->name[0])
            json_array_append_new(slices, describe_slice(index));
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        for (unsigned i = 0; i < policy_overflow(family)->count; i++)
            json_array_append_new(nodes,
                                  json_address(&policy_overflow(family)->entries[i].address));
    return json_pack("{s:o, s:o}", "slices", slices, "overflow", nodes);
}
