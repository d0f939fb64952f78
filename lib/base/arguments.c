/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void arguments_add(struct arguments *list, const char *format, ...)
{
    size_t room = sizeof(list->text) - list->used;
    va_list arguments;

    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(list->text + list->used, room, format, arguments);
    va_end(arguments);

    if (length >= room || list->count == MAX_ARGUMENTS) {
        list->overflowed = true;
        return;
    }
    list->values[list->count++] = list->text + list->used;
    list->used += length + 1;
}

/* Takes the quotes out of a word in place. */
static void unquote(char *word)
{
    char quote = '\0';
    char *out = word;

    for (; *word; word++) {
        if (quote ? *word == quote : *word == '"' || *word == '\'')
            quote = (char)(quote ? '\0' : *word);
        else
            *out++ = *word;
    }
    *out = '\0';
}

static const char *end_of_word(const char *text)
{
    for (; *text && *text != ' '; text++)
        if ((*text == '"' || *text == '\'') && strchr(text + 1, *text))
            text = strchr(text + 1, *text);
    return text;
}

void arguments_add_words(struct arguments *list, const char *text)
{
    for (text += strspn(text, " "); *text && !list->overflowed; text += strspn(text, " ")) {
        const char *end = end_of_word(text);

        arguments_add(list, "%.*s", (int)(end - text), text);
        if (!list->overflowed)
            unquote(list->values[list->count - 1]);
        text = end;
    }
}
