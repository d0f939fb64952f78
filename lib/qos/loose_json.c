/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/loose_json.h"

#include <stdlib.h>
#include <string.h>

size_t json_quoted_length(const char *text)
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
        comma = *text == ',' ? out : json_is_space(*text) ? comma : NULL;
        if (*text == '"') {
            length = json_quoted_length(text);
            out = mempcpy(out, text, length);
        } else if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X')) {
            length = 2 + strspn(text + 2, "0123456789abcdefABCDEF");
            out = stpcpy(mempcpy(stpcpy(out, "\""), text, length), "\"");
        } else {
            length = 1;
            *out++ = *text;
        }
        text += length;
    }
    if (mended)
        *out = '\0';
    return mended;
}
