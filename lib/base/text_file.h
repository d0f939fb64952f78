/* SPDX-License-Identifier: BSD-3-Clause */
/* Loading a small text file, whichever editor saved it. */
#pragma once

#include <stddef.h>

/*
 * Gives the text as UTF-8, with "\n" line ends and plain spaces and quotes, and without a BOM.
 * Release it with free(). Returns 0 or a negative errno: -EFBIG above `limit`, -EILSEQ if not text.
 */
int text_file_load(const char *path, size_t limit, char **text);

/* The same for a file's contents. */
int text_from_bytes(const void *bytes, size_t size, char **text);

/* Not by the locale, which is the application's. */
static inline char text_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}
