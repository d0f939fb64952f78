/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/intent.h"

#include "lib/base/text_file.h"
#include "lib/qos/json_pieces.h"
#include "lib/qos/loose_json.h"
#include "lib/qos/memory.h"
#include "lib/qos/store.h"

#include <stdlib.h>

enum { WORD_SIZE = 96 };

/* With the place that it has come to, for a refusal. */
struct reading {
    struct intent *intent;
    struct refusal *refusal;
    const char *top;
    long index;
    const char *key;
    struct json_pieces pieces;
    json_t *flow; /* the one at `index`, which owns `key` */
};

static void copy_in_lower_case(char to[WORD_SIZE], const char *text)
{
    text += strspn(text, " ");
    snprintf(to, WORD_SIZE, "%s", text);
    for (size_t length = strlen(to); length > 0 && to[length - 1] == ' ';)
        to[--length] = '\0';
    for (; *to; to++)
        *to = text_lower(*to);
}

/* Gives each member to `take` as a word. `true` is a word without a value; `false` and `null` are
 * none. */
static int read_members(struct reading *reading, json_t *object,
                        int (*take)(void *, const struct word *, struct refusal *), void *spec)
{
    char name[WORD_SIZE];
    char text[WORD_SIZE];
    json_t *value;
    int result = 0;

    if (!json_is_object(object))
        return REFUSE(reading->refusal, EINVAL, "%s: write an object, in { }", reading->top);
    json_object_foreach (object, reading->key, value) {
        double number = json_number_value(value);

        copy_in_lower_case(name, reading->key);
        if (json_is_number(value) && number > -1e15 && number < 1e15 &&
            number == (double)(long long)number)
            snprintf(text, sizeof(text), "%lld", (long long)number);
        else
            copy_in_lower_case(text, json_is_string(value) ? json_string_value(value) : "?");
        if (!json_is_null(value) && !json_is_false(value))
            result = take(spec, &(struct word){name, json_is_true(value) ? NULL : text},
                          reading->refusal);
        if (result < 0)
            return result;
    }
    reading->key = NULL;
    return 0;
}

static int take_for_slice(void *spec, const struct word *word, struct refusal *refusal)
{
    return slice_take_word(spec, word, refusal);
}

static int take_for_flow(void *spec, const struct word *word, struct refusal *refusal)
{
    if (strcmp(word->name, "slice") == 0 || strcmp(word->name, "drop") == 0 ||
        strcmp(word->name, "count") == 0)
        return REFUSE(refusal, EINVAL, "%s: an intent's flows all go to its slice; remove it",
                      word->name);
    return rule_take_word(spec, word, refusal);
}

static bool matches_all(const struct rule_spec *spec)
{
    struct rule_spec empty;

    rule_spec_init(&empty);
    return memcmp(spec->mask.words, empty.mask.words, sizeof(empty.mask.words)) == 0 &&
           memcmp(spec->ranges, empty.ranges, sizeof(empty.ranges)) == 0;
}

static int stage_flows(struct reading *reading, json_t *flows)
{
    struct rule_spec spec;
    int result = 0;

    if (flows && !json_is_array(flows))
        return REFUSE(reading->refusal, EINVAL, "flows: write a list, in [ ]");
    for (reading->index = 0; reading->pieces.next; reading->index++) {
        json_decref(reading->flow);
        reading->flow = json_pieces_next(&reading->pieces, reading->refusal);
        if (!reading->flow)
            return -EINVAL;
        rule_spec_init(&spec);
        result = read_members(reading, reading->flow, take_for_flow, &spec);
        if (result == 0 && matches_all(&spec))
            return REFUSE(reading->refusal, EINVAL,
                          "flows: this one has no field to match, and would take all traffic");
        spec.actions.which |= ACTION_SLICE;
        spec.actions.slice = (uint8_t)reading->intent->place;
        if (result < 0 ||
            (!reading->intent->removes && (result = store_add(&spec, reading->refusal)) < 0))
            return result;
    }
    return (int)reading->index;
}

enum { VERSION, OPERATION, SLICE, FLOWS, PARTS };

static const char *const part_names[PARTS] = {"version", "operation", "slice", "flows"};

static int find_parts(struct reading *reading, json_t *document, json_t *parts[PARTS])
{
    json_t *value;

    if (!json_is_object(document))
        return REFUSE(reading->refusal, EINVAL,
                      "write an object with an operation, a slice and its flows");
    json_object_foreach (document, reading->top, value) {
        unsigned part = 0;

        while (part < PARTS && strcasecmp(reading->top, part_names[part]) != 0)
            part++;
        if (part == PARTS || parts[part])
            return REFUSE(reading->refusal, EINVAL,
                          "%.40s: an intent has one each of version, operation, slice and flows",
                          reading->top);
        parts[part] = json_is_null(value) ? NULL : value;
    }
    reading->top = part_names[VERSION];
    if (parts[VERSION] && json_number_value(parts[VERSION]) != 1)
        return REFUSE(reading->refusal, EINVAL, "version: this udpdk reads version 1");

    const char *operation =
        json_is_string(parts[OPERATION]) ? json_string_value(parts[OPERATION]) : "";

    reading->top = part_names[OPERATION];
    reading->intent->removes = strcasecmp(operation, "remove") == 0;
    if (!reading->intent->removes && strcasecmp(operation, "create") != 0)
        return REFUSE(reading->refusal, EINVAL, "operation: write \"create\" or \"remove\"");
    return 0;
}

static int stage_document(struct reading *reading, json_t *document)
{
    struct intent *intent = reading->intent;
    json_t *parts[PARTS] = {0};
    int result = find_parts(reading, document, parts);

    if (result < 0)
        return result;
    reading->top = part_names[SLICE];
    if ((result = read_members(reading, parts[SLICE], take_for_slice, &intent->slice)) < 0 ||
        (result = slice_check(&intent->slice, reading->refusal)) < 0)
        return result;
    intent->place =
        (intent->removes ? slices_find : slices_make_room)(intent->slice.name, reading->refusal);
    if (intent->place < 0 && !intent->removes)
        return intent->place;

    int removed = intent->place >= 0 && store_slice_users((unsigned)intent->place) > 0
                      ? store_remove_all(intent->place)
                      : 0;

    reading->top = part_names[FLOWS];
    result = stage_flows(reading, parts[FLOWS]);
    return result >= 0 && intent->removes ? removed : result;
}

int intent_stage(struct intent *intent, const char *text, struct refusal *refusal)
{
    struct reading reading = {.intent = intent, .refusal = refusal, .index = -1};
    char *strict = loose_json_mend(text);

    if (!strict)
        return REFUSE(refusal, ENOMEM, "out of memory");
    *intent = (struct intent){0};

    json_t *document = json_pieces_open(&reading.pieces, strict, refusal);
    int result = document ? stage_document(&reading, document) : -EINVAL;

    if (result < 0 && refusal->line == 0)
        refusal->line = json_line_of(strict, reading.top, reading.index, reading.key);
    json_decref(reading.flow);
    json_decref(document);
    free_with_pages(strict);
    return result;
}
