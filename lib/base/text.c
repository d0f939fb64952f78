/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\f\v"

/* No replacement is longer than what it replaces. */
static const char *const replacements[][2] = {
    {"\r\n", "\n"},  {"\r", "\n"},     {"\x1a", ""}, /* DOS's end of file */
    {"\ufeff", ""},                                  /* the byte order mark */
    {"\u200b", ""}, /* from here on: what a web page or a word processor puts in a copy */
    {"\u00a0", " "}, {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
};

static void replace_all(char *text)
{
    const size_t count = sizeof(replacements) / sizeof(replacements[0]);
    char *out = text;

    while (*text) {
        size_t i = *text >= ' ' && *text <= '~' ? count : 0;

        while (i < count && strncmp(text, replacements[i][0], strlen(replacements[i][0])) != 0)
            i++;
        if (i == count) {
            *out++ = *text++;
        } else {
            out = mempcpy(out, replacements[i][1], strlen(replacements[i][1]));
            text += strlen(replacements[i][0]);
        }
    }
    *out = '\0';
}

/* Returns the end of the output, or NULL. */
static char *from_utf16(char *out, size_t room, const void *bytes, size_t size)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");

    if ((intptr_t)converter == -1)
        return NULL;

    size_t result = iconv(converter, &(char *){(char *)bytes}, &size, &out, &room);

    iconv_close(converter);
    return result == (size_t)-1 ? NULL : out;
}

int text_decode(const void *bytes, size_t size, char **text)
{
    bool is_utf16 =
        size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    size_t room = is_utf16 ? 2 * size : size;

    *text = malloc(room + 1);
    if (!*text)
        return -ENOMEM;

    char *end = is_utf16 ? from_utf16(*text, room, bytes, size) : mempcpy(*text, bytes, size);

    if (!end || memchr(*text, '\0', (size_t)(end - *text)))
        return -EILSEQ;
    *end = '\0';
    replace_all(*text);
    return 0;
}

char *text_trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = strchr(text, '\0'); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

char *text_lower(char *text)
{
    for (char *c = text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return text;
}
