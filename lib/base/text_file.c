/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No replacement is longer than what it replaces. */
static const struct {
    const char *found;
    const char *meant;
} replacements[] = {
    {"\r\n", "\n"},  {"\r", "\n"},     {"\x1a", ""}, /* DOS's end of file */
    {"\ufeff", ""},                                  /* the byte order mark */
    {"\u200b", ""}, /* what a copy from a web page or a word processor brings along */
    {"\u00a0", " "}, {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
};

static void make_plain(char *text)
{
    const size_t count = sizeof(replacements) / sizeof(replacements[0]);
    char *out = text;

    while (*text) {
        size_t i = *text >= ' ' && *text <= '~' ? count : 0;

        while (i < count &&
               strncmp(text, replacements[i].found, strlen(replacements[i].found)) != 0)
            i++;
        if (i == count) {
            *out++ = *text++;
        } else {
            out = mempcpy(out, replacements[i].meant, strlen(replacements[i].meant));
            text += strlen(replacements[i].found);
        }
    }
    *out = '\0';
}

/* Replaces the text, which is what Windows' editors and shell call "Unicode". */
static int convert_from_utf16(char **text, size_t *size)
{
    size_t room = *size * 2;
    char *converted = malloc(room + 1);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    char *in = *text;
    char *out = converted;
    int result = -EILSEQ;

    if ((intptr_t)converter != -1) {
        if (converted && iconv(converter, &in, size, &out, &room) != (size_t)-1)
            result = 0;
        iconv_close(converter);
    }
    free(*text);
    *text = converted;
    *size = (size_t)(out - converted);
    return converted ? result : -ENOMEM;
}

static int read_whole(const char *path, size_t limit, char *text, size_t *size)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return -errno;
    *size = fread(text, 1, limit + 1, file);

    int result = ferror(file) ? -errno : 0;

    fclose(file);
    return *size > limit ? -EFBIG : result;
}

/* Takes `*text`, which has room for a byte more. `result` is that of filling it. */
static int finish(char **text, size_t size, int result)
{
    if (result == 0 && size >= 2 &&
        (memcmp(*text, "\xff\xfe", 2) == 0 || memcmp(*text, "\xfe\xff", 2) == 0))
        result = convert_from_utf16(text, &size);
    if (result == 0 && memchr(*text, '\0', size))
        result = -EILSEQ;
    if (result != 0) {
        free(*text);
        *text = NULL;
        return result;
    }
    (*text)[size] = '\0';
    make_plain(*text);
    return 0;
}

int text_file_load(const char *path, size_t limit, char **text)
{
    size_t size = 0;

    *text = malloc(limit + 1);

    int result = *text ? read_whole(path, limit, *text, &size) : -ENOMEM;

    return finish(text, size, result);
}

int text_from_bytes(const void *bytes, size_t size, char **text)
{
    *text = malloc(size + 1);
    if (*text)
        memcpy(*text, bytes, size);
    return finish(text, size, *text ? 0 : -ENOMEM);
}
