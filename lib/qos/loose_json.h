/* SPDX-License-Identifier: BSD-3-Clause */
/* JSON as people write it: with comments, hexadecimal numbers, and a comma after the last member.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The same as strict JSON, with every part on its line. To be freed; NULL if memory is short. */
char *loose_json_mend(const char *text);

/* Of the string that starts here, with its quotes. */
size_t json_quoted_length(const char *text);

static inline bool json_is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\n';
}
