/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain text from the bytes of a file, whichever editor saved it. */
#pragma once

#include <stddef.h>

/*
 * Sets `*text` to UTF-8 with "\n" line ends, ASCII spaces and quotes, and no byte order mark.
 * Returns 0, -ENOMEM, or -EILSEQ if the bytes are not text. The caller frees `*text` either way.
 */
int text_decode(const void *bytes, size_t size, char **text);

/* In place. Returns the text without the blanks around it. */
char *text_trim(char *text);

/* In place, and only ASCII: the locale is the application's. Returns `text`. */
char *text_lower(char *text);
