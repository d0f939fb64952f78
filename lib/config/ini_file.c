/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Not inih: it knows no quotes, so it would cut a value at a quoted " ;", and its switches for
 * indented keys, '#' comments and long lines are globals, which belong to the application.
 */
#include "lib/config/ini_file.h"

#include "lib/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 20 };

/* In place: cuts the comment off, and makes each run of blanks outside quotes one space. */
static char *strip_line(char *line)
{
    char *out = line;
    char quote = '\0';
    char previous = ' ';

    for (const char *in = line; *in; in++) {
        char c = *in;

        if (quote) {
            if (c == quote)
                quote = '\0';
        } else if (strchr(" \t\f\v", c)) {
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
    *out = '\0';
    return text_trim(line);
}

static const char *unquote(char *value)
{
    char *closing = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;

    if (!closing || closing[1])
        return value;
    *closing = '\0';
    return value + 1;
}

static int parse(char *text, ini_visitor *visit, void *context, struct problem *problem)
{
    struct ini_entry entry = {.section = ""};
    int result = 0;

    while (text && result == 0) {
        char *line = strip_line(strsep(&text, "\n"));
        char *delimiter = strpbrk(line, line[0] == '[' ? "]" : "=:");

        problem->line = ++entry.line;
        if (!line[0])
            continue;
        if (!delimiter || (line[0] == '[' && delimiter[1]))
            return PROBLEM(problem, EINVAL, NULL,
                           "%.100s: write \"[section]\" or \"key = value\", or start a comment "
                           "with #",
                           line);
        *delimiter = '\0';
        if (line[0] == '[') {
            entry.section = text_lower(text_trim(line + 1));
        } else {
            entry.key = text_lower(text_trim(line));
            entry.value = unquote(text_trim(delimiter + 1));
            result = visit(context, &entry, problem);
        }
    }
    return result;
}

int ini_file_load(const char *path, char **text)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return -errno;

    char *bytes = malloc(MAX_FILE_BYTES + 1);
    size_t size = bytes ? fread(bytes, 1, MAX_FILE_BYTES + 1, file) : 0;
    int result = !bytes                  ? -ENOMEM
                 : ferror(file)          ? -errno
                 : size > MAX_FILE_BYTES ? -EFBIG
                                         : text_decode(bytes, size, text);

    free(bytes);
    fclose(file);
    return result;
}

int ini_file_read(const char *path, ini_visitor *visit, void *context)
{
    struct problem problem = {0};
    char *text = NULL;
    int result = ini_file_load(path, &text);

    if (result == -EFBIG)
        log_error("%s: larger than 1 MiB; name a configuration file", path);
    else if (result == -EILSEQ)
        log_error("%s: not a text file; save it as UTF-8", path);
    else if (result < 0)
        log_error("%s: cannot read it (%s); check the path and its permissions", path,
                  strerror(-result));
    else if ((result = parse(text, visit, context, &problem)) < 0)
        log_error("%s:%u: %s", path, problem.line, problem.text);
    free(text);
    return result;
}
