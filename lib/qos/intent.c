/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The members of an intent may come in any order, so it is read twice: once to find them, and once
 * to stage a rule for each flow.
 */
#include "lib/qos/intent.h"

#include "lib/qos/json_reader.h"
#include "lib/qos/rule_text.h"
#include "lib/qos/slices.h"

enum { VERSION, OPERATION, SLICE, FLOWS, PARTS };

struct intent {
    struct json_reader json;
    struct json_member parts[PARTS]; /* `name_at` is NULL in one that is missing or null */
    bool removes;
    struct slice_spec slice;
    int slice_index; /* negative if there is none to remove */
};

/* Gives an object's members to `take`. `true` is a word without a value; `false` and `null` none.
 */
static int read_words(struct json_reader *json, const char *part, word_taker *take, void *spec)
{
    struct json_member member;
    int result;

    if (!json_accept(json, '{'))
        return PROBLEM(json->problem, EINVAL, NULL, "%s: write an object, in { }", part);

    const char *start = json->blamed;

    for (bool is_first = true; (result = json_next(json, '}', is_first)) > 0; is_first = false) {
        result = json_read_member(json, &member);
        if (result == 0 && member.type != JSON_NULL && member.type != JSON_FALSE)
            result = take(
                spec, &(struct word){member.name, member.type == JSON_TRUE ? NULL : member.value},
                json->problem);
        if (result < 0)
            return result;
    }
    if (result == 0)
        json->blamed = start;
    return result;
}

static int take_flow_word(void *spec, const struct word *word, struct problem *problem)
{
    if (strcmp(word->name, "slice") == 0 || strcmp(word->name, "drop") == 0 ||
        strcmp(word->name, "count") == 0)
        return PROBLEM(problem, EINVAL, NULL,
                       "%s: an intent's flows all go to its slice; remove it", word->name);
    return rule_take_word(spec, word, problem);
}

static int stage_flow(struct intent *intent)
{
    struct problem *problem = intent->json.problem;
    struct rule_spec empty;
    struct rule_spec spec;

    rule_spec_init(&empty);
    rule_spec_init(&spec);
    intent->json.blamed = intent->json.next;

    int result = read_words(&intent->json, "flows", take_flow_word, &spec);

    if (result < 0)
        return result;
    if (memcmp(spec.mask.words, empty.mask.words, sizeof(empty.mask.words)) == 0 &&
        memcmp(spec.ranges, empty.ranges, sizeof(empty.ranges)) == 0)
        return PROBLEM(problem, EINVAL, NULL,
                       "flows: this one has no field to match, and would take all traffic");
    spec.actions.which |= ACTION_SLICE;
    spec.actions.slice = (uint8_t)intent->slice_index;
    spec.is_held = intent->slice.holder != HOLDER_NONE;
    return intent->removes ? 0 : rule_store_add(&spec, problem);
}

/* Moves the reader to a part's value. False if the intent has no such part. */
static bool seek(struct intent *intent, unsigned part)
{
    const struct json_member *member = &intent->parts[part];

    intent->json.blamed = member->name_at;
    intent->json.next = member->name_at ? member->value_at : "";
    return member->name_at != NULL;
}

/* Returns how many there are. */
static int stage_flows(struct intent *intent)
{
    int count = 0;
    int result;

    if (!seek(intent, FLOWS))
        return 0;
    if (!json_accept(&intent->json, '['))
        return PROBLEM(intent->json.problem, EINVAL, NULL, "flows: write a list, in [ ]");
    while ((result = json_next(&intent->json, ']', count == 0)) > 0 &&
           (result = stage_flow(intent)) >= 0)
        count++;
    return result < 0 ? result : count;
}

static int find_parts(struct intent *intent)
{
    static const char *const names[PARTS] = {"version", "operation", "slice", "flows"};
    struct json_reader *json = &intent->json;
    struct json_member member;
    int result;

    if (!json_accept(json, '{'))
        return PROBLEM(json->problem, EINVAL, NULL,
                       "write a JSON object with an operation, a slice and its flows");
    for (bool is_first = true; (result = json_next(json, '}', is_first)) > 0; is_first = false) {
        unsigned part = 0;

        if ((result = json_read_member(json, &member)) < 0)
            return result;
        while (part < PARTS && strcmp(member.name, names[part]) != 0)
            part++;
        if (part == PARTS || intent->parts[part].name_at)
            return PROBLEM(json->problem, EINVAL, NULL,
                           "%.40s: an intent has one each of version, operation, slice and flows",
                           member.name);
        if (member.type != JSON_NULL)
            intent->parts[part] = member;
    }
    return result < 0 ? result : json_expect_end(json);
}

/* Reads all but the flows. */
static int read_head(struct intent *intent)
{
    struct problem *problem = intent->json.problem;
    const char *version = intent->parts[VERSION].value;
    const char *operation = intent->parts[OPERATION].value;
    int result = find_parts(intent);

    if (result < 0)
        return result;
    if (seek(intent, VERSION) && strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
        return PROBLEM(problem, EINVAL, NULL, "version: this udpdk reads version 1");
    seek(intent, OPERATION);
    intent->removes = strcmp(operation, "remove") == 0;
    if (!intent->removes && strcmp(operation, "create") != 0)
        return PROBLEM(problem, EINVAL, NULL, "operation: write \"create\" or \"remove\"");
    seek(intent, SLICE);
    result = read_words(&intent->json, "slice", slice_take_word, &intent->slice);
    return result < 0 ? result : slice_check(&intent->slice, problem);
}

static int find_slice(struct intent *intent)
{
    intent->slice_index = (intent->removes ? slice_find_to_change : slice_find_or_unused)(
        &intent->slice, intent->json.problem);
    return intent->slice_index == -ENOENT ? 0 : RTE_MIN(intent->slice_index, 0);
}

static int blame_line(const struct intent *intent, const char *text, int error)
{
    intent->json.problem->line = 1;
    for (const char *c = text; intent->json.blamed && c < intent->json.blamed; c++)
        intent->json.problem->line += *c == '\n';
    return error;
}

int intent_read_slice(char *text, struct slice_spec *slice, struct problem *problem)
{
    struct intent intent = {.json = {text, text, problem}};
    int result = read_head(&intent);

    *slice = intent.slice;
    return result < 0 ? blame_line(&intent, text, result) : intent.removes;
}

int intent_create(char *text, struct problem *problem)
{
    struct intent intent = {.json = {text, text, problem}};
    int result = read_head(&intent) ?: find_slice(&intent);

    if (result >= 0 && intent.removes && seek(&intent, OPERATION))
        result = PROBLEM(problem, EINVAL, NULL,
                         "operation: to remove a slice, take its file out of [policy]");
    if (result < 0 || (result = stage_flows(&intent)) < 0)
        return blame_line(&intent, text, result);
    result = policy_set_slice((unsigned)intent.slice_index, &intent.slice);
    return result < 0 ? result : intent.slice_index;
}

int intent_apply(char *text, unsigned holder, struct problem *problem)
{
    struct intent intent = {.json = {text, text, problem}, .slice.holder = holder};
    int result = read_head(&intent) ?: find_slice(&intent);
    int index = intent.slice_index;
    int removed = result >= 0 && index >= 0 ? rule_store_remove_slice((unsigned)index) : 0;
    int added = result < 0 ? result : stage_flows(&intent);

    if (added < 0)
        return blame_line(&intent, text, added);
    /* A slice exists before its rules take effect, and until they have gone. */
    if (!intent.removes)
        result = policy_set_slice((unsigned)index, &intent.slice);
    else if (index >= 0 && (result = policy_commit()) == 0)
        result = policy_set_slice((unsigned)index, &(struct slice_spec){0});
    return result < 0 ? result : intent.removes ? removed : added;
}
