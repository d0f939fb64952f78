/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * inih parses the lines. It gets them through a reader that closes three gaps: it takes an indented
 * line to continue the last value, knows neither quotes nor trailing '#' comments, and stops at 200
 * bytes. Its switches for these are global, and so the host's.
 */
#include "lib/config/ini_file.h"

#include "lib/base/text_file.h"

#include <errno.h>
#include <ini.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_SIZE = 64 };

struct reader {
    char *rest;        /* of the text; NULL at its end */
    char *line;        /* the one at hand, whole */
    const char *shown; /* inih's copy of its beginning */
    unsigned line_number;
    bool was_key; /* inih found a key on it */
    ini_visitor *visit;
    void *context;
    struct problem *problem;
    int result;
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

/* In place: cuts the comment, trims, and makes each run of blanks outside quotes one space. */
static void tidy(char *line)
{
    char *out = line;
    char quote = '\0';
    char previous = ' ';

    for (const char *in = line; *in; in++) {
        char c = *in;

        if (quote) {
            if (c == quote)
                quote = '\0';
        } else if (is_blank(c)) {
            c = ' ';
            if (previous == ' ')
                continue;
        } else if ((c == '#' || c == ';') && strchr(" \"']", previous)) {
            break;
        } else if ((c == '"' || c == '\'') && strchr(in + 1, c)) {
            quote = c;
        }
        *out++ = previous = c;
    }
    if (out > line && out[-1] == ' ')
        out--;
    *out = '\0';
}

static bool line_is_understood(const struct reader *reader)
{
    const char *line = reader->line;

    return !line || !line[0] || reader->was_key ||
           (line[0] == '[' && strchr(line, ']') == line + strlen(line) - 1);
}

static char *next_line(char *buffer, int size, void *stream)
{
    struct reader *reader = stream;

    if (reader->result == 0 && !line_is_understood(reader))
        reader->result = PROBLEM(reader->problem, EINVAL, NULL,
                                 "%.100s: write \"[section]\" or \"key = value\", or start a "
                                 "comment with #",
                                 reader->line);
    if (reader->result < 0 || !reader->rest)
        return NULL;

    reader->line = strsep(&reader->rest, "\n");
    reader->line_number++;
    reader->was_key = false;
    reader->shown = buffer;
    tidy(reader->line);
    /* With its newline and room to spare, so that no version of inih asks for the rest. */
    snprintf(buffer, (size_t)size, "%.*s\n", size - 4, reader->line);
    return buffer;
}

static void copy_word(char word[WORD_SIZE], const char *text)
{
    size_t length = 0;

    for (text += strspn(text, " "); text[length] && length < WORD_SIZE - 1; length++)
        word[length] = text_lower(text[length]);
    if (length > 0 && word[length - 1] == ' ')
        length--;
    word[length] = '\0';
}

static const char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || (value[0] != '"' && value[0] != '\'') ||
        strchr(value + 1, value[0]) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int on_key(void *user, const char *section, const char *key, const char *value)
{
    struct reader *reader = user;
    char section_word[WORD_SIZE];
    char key_word[WORD_SIZE];

    copy_word(section_word, section);
    copy_word(key_word, key);

    /* inih parses in place, so its value starts at the same offset as the whole one. */
    size_t offset = strnlen(reader->line, (size_t)(value - reader->shown));
    struct ini_entry entry = {section_word, key_word, unquote(reader->line + offset),
                              reader->line_number};

    reader->was_key = true;
    reader->result = reader->visit(reader->context, &entry, reader->problem);
    return 1;
}

static int describe_load_failure(int error, struct problem *problem)
{
    if (error == EFBIG)
        return PROBLEM(problem, error, NULL, "larger than 1 MiB; name a configuration file");
    if (error == EILSEQ)
        return PROBLEM(problem, error, NULL, "not a text file; save it as UTF-8");
    return PROBLEM(problem, error, NULL, "cannot read it (%s); check the path and its permissions",
                   strerror(error));
}

int ini_file_read(const char *path, ini_visitor *visit, void *context, unsigned *line,
                  struct problem *problem)
{
    char *text;
    int result = text_file_load(path, INI_FILE_MAX_BYTES, &text);

    *line = 0;
    if (result < 0)
        return describe_load_failure(-result, problem);

    struct reader reader = {.rest = text, .visit = visit, .context = context, .problem = problem};

    ini_parse_stream(next_line, &reader, on_key, &reader);
    free(text);
    *line = reader.line_number;
    return reader.result;
}
