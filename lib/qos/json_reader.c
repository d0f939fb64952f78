/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/json_reader.h"

#include "lib/base/text.h"

#include <errno.h>
#include <string.h>

enum { MAX_TOKEN_KIB = 64, MAX_DEPTH = 16 };

char json_peek(struct json_reader *reader)
{
    for (const char *at = reader->next;; reader->next = at) {
        if (at[0] == ' ' || at[0] == '\t' || at[0] == '\n') {
            at++;
        } else if (at[0] == '#' || (at[0] == '/' && at[1] == '/')) {
            at = strchrnul(at, '\n');
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");

            at = end ? end + 2 : strchr(at, '\0');
        } else {
            return at[0];
        }
    }
}

bool json_accept(struct json_reader *reader, char c)
{
    if (json_peek(reader) != c)
        return false;
    reader->next++;
    return true;
}

static int syntax_error(struct json_reader *reader, const char *text)
{
    reader->blamed = reader->next;
    return PROBLEM(reader->problem, EINVAL, NULL, "it is not JSON: %s", text);
}

int json_next(struct json_reader *reader, char closing, bool is_first)
{
    bool has_comma = json_accept(reader, ',');

    if (json_accept(reader, closing))
        return 0;
    if (has_comma != is_first)
        return 1;
    return syntax_error(reader, is_first         ? "unexpected ','"
                                : closing == '}' ? "',' or '}' expected"
                                                 : "',' or ']' expected");
}

/* Of the string, number or literal that starts here. */
static size_t token_length(const char *text)
{
    size_t length = 1;

    if (text[0] != '"')
        return strcspn(text, " \t\n#/,:\"[]{}");
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] != '\0');
}

/* Decodes a string, number or literal. With `value` NULL, only skips it. */
static int read_token(struct json_reader *reader, const char *expected, json_t **value)
{
    size_t length = json_peek(reader) ? token_length(reader->next) : 0;
    const char *token = reader->next;
    json_error_t error;

    if (length == 0)
        return syntax_error(reader, expected);
    if (length > MAX_TOKEN_KIB << 10) {
        reader->blamed = token;
        return PROBLEM(reader->problem, EINVAL, NULL, "a value is over %d KiB", MAX_TOKEN_KIB);
    }
    if (value && strncasecmp(token, "0x", 2) == 0) {
        if (!(*value = json_stringn_nocheck(token, length)))
            return -ENOMEM;
    } else if (value && !(*value = json_loadb(token, length, JSON_DECODE_ANY, &error))) {
        bool has_tail = json_error_code(&error) == json_error_end_of_input_expected;

        return syntax_error(reader,
                            has_tail ? "a value with a unit needs double quotes" : error.text);
    }
    reader->next += length;
    return 0;
}

static int read_name(struct json_reader *reader, json_t **name)
{
    if (json_peek(reader) != '"')
        return syntax_error(reader, "a name in double quotes, or '}' expected");

    int result = read_token(reader, "", name);

    return result < 0 || json_accept(reader, ':') ? result : syntax_error(reader, "':' expected");
}

/* An object or array is skipped, with only its punctuation checked, and given as an empty array. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it. */
static int read_value(struct json_reader *reader, json_t **value, unsigned depth)
{
    char opening = json_peek(reader);
    char closing = opening == '{' ? '}' : ']';
    int result;

    if (opening != '{' && opening != '[')
        return read_token(reader, "a value expected", value);
    if (depth == MAX_DEPTH)
        return syntax_error(reader, "brackets are nested too deeply");
    reader->next++;
    for (bool is_first = true; (result = json_next(reader, closing, is_first)) > 0;
         is_first = false)
        if ((closing == '}' && (result = read_name(reader, NULL)) < 0) ||
            (result = read_value(reader, NULL, depth + 1)) < 0)
            return result;
    return result == 0 && value && !(*value = json_array()) ? -ENOMEM : result;
}

/* As a rule's words have it: a whole number in decimal, or a string trimmed and in lower case. */
static void write_word(char word[JSON_WORD_SIZE], const json_t *value)
{
    double number = json_number_value(value);
    const char *text = json_is_string(value) ? json_string_value(value) : "?";

    if (json_is_number(value) && number > -1e15 && number < 1e15 &&
        number == (double)(long long)number)
        snprintf(word, JSON_WORD_SIZE, "%lld", (long long)number);
    else
        snprintf(word, JSON_WORD_SIZE, "%s", text + strspn(text, " "));
    text_lower(text_trim(word));
}

int json_read_member(struct json_reader *reader, struct json_member *member)
{
    json_t *name = NULL;
    json_t *value = NULL;

    json_peek(reader);
    reader->blamed = member->name_at = reader->next;

    int result = read_name(reader, &name);

    member->value_at = reader->next;
    if (result == 0 && (result = read_value(reader, &value, 0)) == 0) {
        write_word(member->name, name);
        write_word(member->value, value);
        member->type = json_typeof(value);
    }
    json_decref(name);
    json_decref(value);
    return result;
}

int json_expect_end(struct json_reader *reader)
{
    return json_peek(reader) ? syntax_error(reader, "the end of the text expected") : 0;
}
