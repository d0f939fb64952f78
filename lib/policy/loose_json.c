/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/policy/loose_json.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\n"

/* Of the string that starts here, with its quotes. */
static size_t string_length(const char *text)
{
    size_t length = 1;

    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] != '\0');
}

/* Zero if none starts here. */
static size_t comment_length(const char *text)
{
    if (text[0] == '#' || (text[0] == '/' && text[1] == '/'))
        return strcspn(text, "\n");
    if (text[0] != '/' || text[1] != '*')
        return 0;

    const char *end = strstr(text + 2, "*/");

    return end ? (size_t)(end + 2 - text) : strlen(text);
}

char *loose_json_mend(const char *text)
{
    char *mended = malloc(2 * strlen(text) + 1); /* "0x" gets two quotes */
    char *out = mended;
    char *comma = NULL; /* if only spaces have followed it */

    while (mended && *text) {
        size_t length = comment_length(text);

        if (length > 0) {
            for (; length > 0; length--, text++)
                *out++ = *text == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && (*text == ']' || *text == '}'))
            *comma = ' ';
        comma = *text == ',' ? out : strchr(SPACES, *text) ? comma : NULL;

        bool is_hexadecimal = strncasecmp(text, "0x", 2) == 0;

        length = *text == '"'     ? string_length(text)
                 : is_hexadecimal ? 2 + strspn(text + 2, "0123456789abcdefABCDEF")
                                  : 1;
        out = stpcpy(mempcpy(stpcpy(out, is_hexadecimal ? "\"" : ""), text, length),
                     is_hexadecimal ? "\"" : "");
        text += length;
    }
    if (mended)
        *out = '\0';
    return mended;
}

/* Within the object or array that opens at or after `text`: its member `key`, or its element
 * `index`. */
static const char *find_within(const char *text, const char *key, long index)
{
    const char *start = text;
    bool is_at_member = false;
    int depth = 0;

    for (; *text && (depth > 0 || !strchr("]}", *text));
         text += *text == '"' ? string_length(text) : 1) {
        if (strchr(SPACES, *text))
            continue;
        if (is_at_member && (key ? string_length(text) == strlen(key) + 2 &&
                                       strncasecmp(text + 1, key, strlen(key)) == 0
                                 : index-- == 0))
            return text;
        depth += strchr("[{", *text) ? 1 : strchr("]}", *text) ? -1 : 0;
        is_at_member = depth == 1 && strchr("[{,", *text);
        if (depth == 0 && strchr("]},", *text))
            break;
    }
    return start;
}

unsigned json_line_of(const char *text, const char *top, long index, const char *key)
{
    const char *found = top ? find_within(text, top, 0) : text + strspn(text, SPACES);
    unsigned line = 1;

    found = index >= 0 ? find_within(found, NULL, index) : found;
    found = key ? find_within(found, key, 0) : found;
    for (; text < found; text++)
        line += *text == '\n';
    return line;
}
