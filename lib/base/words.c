/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/words.h"

#include "lib/base/text_file.h"

#include "poller/shm/scheduler.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define SPACES " \t\f\v\n"

void refusal_describe(struct refusal *refusal, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(refusal->text, sizeof(refusal->text), format, arguments);
    va_end(arguments);
}

static bool is_at_end(const char *text)
{
    return !text[0] || text[0] == '#' || text[0] == ';' || (text[0] == '/' && text[1] == '/');
}

/* Returns where the text ends. */
static char *lower(char *text, const char *ends)
{
    char *end = text + strcspn(text, ends);

    for (; text < end; text++)
        *text = text_lower(*text);
    return end;
}

bool word_next(char **line, struct word *word)
{
    char *start = *line + strspn(*line, SPACES ",\"'");

    if (is_at_end(start))
        return false;

    char *end = lower(start, SPACES ",\"'#=");
    char *sign = end + strspn(end, SPACES);

    *word = (struct word){start, NULL};
    if (*sign == '=') {
        *end = '\0';
        word->value = start = sign + 1 + strspn(sign + 1, SPACES "\"'");
        end = lower(start, SPACES ",\"'#");
    }
    *line = is_at_end(end) ? end : end + 1;
    *end = '\0';
    return true;
}

static unsigned digit_of(char c)
{
    const char *digits = "0123456789abcdef";

    return (unsigned)(strchrnul(digits, c) - digits);
}

const char *number_read(const char *text, uint32_t most, uint32_t *number)
{
    unsigned base = text[0] == '0' && text[1] == 'x' ? 16 : 10;
    const char *start = text + (base == 16 ? 2 : 0);
    uint64_t value = 0;

    for (text = start; digit_of(*text) < base && value <= most; text++)
        value = value * base + digit_of(*text);
    *number = (uint32_t)value;
    return text > start && value <= most ? text : NULL;
}

bool rate_read(const char *text, uint64_t *rate)
{
    static const char *const units[] = {"", "bit", "bit/s", "bps"};
    static const char prefixes[] = "kmg";
    const double least = 8e3;
    const double most = 1e12;
    const char *start = text;
    double value = 0;
    double scale = 1;

    /* Not strtod(), whose decimal point is the locale's. */
    for (bool has_point = false; digit_of(*text) < 10 || (*text == '.' && !has_point); text++) {
        scale /= has_point ? 10 : 1;
        has_point |= *text == '.';
        value = *text == '.' ? value : value * 10 + digit_of(*text);
    }

    bool has_digits = text > start && strcmp(start, ".") != 0;

    text += strspn(text, " ");

    const char *prefix = *text ? strchr(prefixes, *text | ('a' - 'A')) : NULL;

    for (const char *each = prefixes; prefix && each <= prefix; each++)
        scale *= 1000;
    value *= scale;
    *rate = value <= most ? (uint64_t)(value + 1e-3) : 0;
    for (size_t i = 0; i < RTE_DIM(units); i++)
        if (strcasecmp(text + (prefix != NULL), units[i]) == 0)
            return has_digits && (value == 0 || (value >= least && value <= most));
    return false;
}

bool slice_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.-");

    return length > 0 && length < SLICE_NAME_SIZE && !name[length];
}
