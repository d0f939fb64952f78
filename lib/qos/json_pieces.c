/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/json_pieces.h"

#include "lib/qos/loose_json.h"
#include "lib/qos/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_token(const char *text)
{
    return text + (*text == '"' ? json_quoted_length(text) : 1);
}

static const char *skip_spaces(const char *text)
{
    while (json_is_space(*text))
        text++;
    return text;
}

static int depth_change(char c)
{
    return (c == '[' || c == '{') - (c == ']' || c == '}');
}

static unsigned lines_between(const char *from, const char *to)
{
    unsigned count = 0;

    for (; from < to; from++)
        count += *from == '\n';
    return count;
}

/* By its brackets alone. NULL if they do not match, or it is larger than a piece may be. */
static const char *end_of_value(const char *text)
{
    char opened[64] = ""; /* for the first so many levels */
    size_t size = 0;

    for (int depth = 0; *text && (depth > 0 || (*text != ',' && depth_change(*text) >= 0));) {
        const char *token = text;

        text = skip_token(token);
        size += json_is_space(*token) ? 0 : (size_t)(text - token);
        if (size > JSON_PIECE_SIZE)
            return NULL;
        if (depth_change(*token) > 0 && depth < (int)sizeof(opened))
            opened[depth] = *token;
        depth += depth_change(*token);
        if (depth_change(*token) >= 0)
            continue;
        if (depth < (int)sizeof(opened) && (opened[depth] == '[') != (*token == ']'))
            return NULL;
        if (depth == 0)
            break;
    }
    return text;
}

/*
 * Without an `end`, only its beginning is parsed, which shows a wrong bracket.
 * The refusal's line counts from `start`.
 */
static json_t *parse(const char *start, const char *end, struct refusal *refusal)
{
    json_error_t error;
    json_t *value = json_loadb(start, end ? (size_t)(end - start) : strnlen(start, JSON_PIECE_SIZE),
                               JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);

    if (value && end)
        return value;
    if (!end && error.position >= JSON_PIECE_SIZE) {
        refusal_describe(refusal, "this object is over %d KiB; only the list of flows can be",
                         JSON_PIECE_SIZE >> 10);
        error.line = 1;
    } else {
        refusal_describe(refusal, "it is not JSON: %s", error.text);
    }
    refusal->line = error.line > 0 ? (unsigned)error.line : 1;
    json_decref(value);
    return NULL;
}

json_t *json_pieces_next(struct json_pieces *pieces, struct refusal *refusal)
{
    const char *start = pieces->next;
    const char *end = end_of_value(start);
    json_t *element = parse(start, end, refusal);

    if (!element) {
        refusal->line += lines_between(pieces->text, start);
        return NULL;
    }
    end = skip_spaces(end);
    pieces->next = *end == ',' ? skip_spaces(end + 1) : NULL;
    if (*end == ',' || *end == ']')
        return element;
    refusal_describe(refusal, "it is not JSON: ',' or ']' expected");
    refusal->line = 1 + lines_between(pieces->text, end);
    json_decref(element);
    return NULL;
}

/* Just inside the first member that is a list, or the end of the text. */
static const char *start_of_list(const char *text)
{
    for (int depth = 0; *text; text = skip_token(text)) {
        if (depth == 1 && *text == '[')
            return text + 1;
        depth += depth_change(*text);
    }
    return text;
}

/* Its closing bracket. NULL with a refusal if it has none. */
static const char *end_of_list(struct json_pieces rest, struct refusal *refusal)
{
    for (;;) {
        const char *end = end_of_value(rest.next);

        end = end ? skip_spaces(end) : "";
        if (*end == ']')
            return end;
        if (*end != ',') {
            json_pieces_next(&rest, refusal); /* which fails, and says why */
            return NULL;
        }
        rest.next = skip_spaces(end + 1);
    }
}

/* A fault before the list is what has made that look wrong, if there is one. */
static void prefer_earlier_fault(const char *text, const char *list, struct refusal *refusal)
{
    json_error_t error = {0};

    if (list - text > JSON_PIECE_SIZE)
        return;
    json_decref(json_loadb(text, (size_t)(list - text), 0, &error));
    if (json_error_code(&error) == json_error_premature_end_of_input)
        return;
    refusal_describe(refusal, "it is not JSON: %s", error.text);
    refusal->line = (unsigned)error.line;
}

json_t *json_pieces_open(struct json_pieces *pieces, const char *text, struct refusal *refusal)
{
    const char *start = start_of_list(text);
    const char *first = skip_spaces(start);
    char *outline;

    *pieces = (struct json_pieces){text, *first && *first != ']' ? first : NULL};

    const char *end = pieces->next ? end_of_list(*pieces, refusal) : first;

    if (!end) {
        prefer_earlier_fault(text, start, refusal);
        return NULL;
    }
    /* The newline tells a fault before the list from one after it. */
    if (asprintf(&outline, "%.*s%s%s", (int)(start - text), text, *end ? "\n" : "", end) < 0) {
        refusal_describe(refusal, "out of memory");
        return NULL;
    }

    json_t *document =
        parse(outline, end_of_value(outline) ? strchr(outline, '\0') : NULL, refusal);

    if (!document && refusal->line > 1 + lines_between(text, start))
        refusal->line += lines_between(start, end) - 1;
    free_with_pages(outline);
    return document;
}

/* Within the object or array that opens at or after `text`: its member `key`, or its element
 * `index`. */
static const char *find_within(const char *text, const char *key, long index)
{
    const char *start = text;
    bool is_at_member = false;

    for (int depth = 0; *text && (depth > 0 || depth_change(*text) >= 0); text = skip_token(text)) {
        if (json_is_space(*text))
            continue;
        if (is_at_member && (key ? json_quoted_length(text) == strlen(key) + 2 &&
                                       strncasecmp(text + 1, key, strlen(key)) == 0
                                 : index-- == 0))
            return text;
        depth += depth_change(*text);
        is_at_member = depth == 1 && (*text == ',' || depth_change(*text) > 0);
        if (depth == 0 && (*text == ',' || depth_change(*text) < 0))
            break;
    }
    return start;
}

unsigned json_line_of(const char *text, const char *top, long index, const char *key)
{
    const char *found = top ? find_within(text, top, 0) : skip_spaces(text);

    found = index >= 0 ? find_within(found, NULL, index) : found;
    found = key ? find_within(found, key, 0) : found;
    return 1 + lines_between(text, found);
}
