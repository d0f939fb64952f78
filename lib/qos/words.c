/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/qos/words.h"

#include "lib/base/text.h"

#include <string.h>

#define SPACES " \t\f\v\n"
#define SEPARATORS SPACES ",\"'"

static bool is_at_end(const char *text)
{
    return !text[0] || text[0] == '#' || text[0] == ';' || (text[0] == '/' && text[1] == '/');
}

bool words_are_none(const char *line)
{
    return is_at_end(line + strspn(line, SEPARATORS));
}

int words_read(char *line, word_taker *take, void *spec, struct problem *problem)
{
    int result = 0;

    text_lower(line);
    while (result == 0 && !is_at_end(line += strspn(line, SEPARATORS))) {
        struct word word = {line, NULL};
        char *end = line + strcspn(line, SEPARATORS "#=");
        char *sign = end + strspn(end, SPACES);

        if (*sign == '=') {
            char *value = sign + 1 + strspn(sign + 1, SPACES "\"'");

            *end = '\0';
            word.value = value;
            end = value + strcspn(value, SEPARATORS "#");
        }
        line = is_at_end(end) ? end : end + 1;
        *end = '\0';
        result = take(spec, &word, problem);
    }
    return result;
}
