/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Parses an object with one long list, an element at a time. Jansson has no streaming interface,
 * and its tree of a whole text can take a hundred times the text's size.
 */
#pragma once

#include "lib/base/words.h"

#include <jansson.h>

/* The most for an element, and for all that is outside the list. Spaces do not count. */
enum { JSON_PIECE_SIZE = 64 << 10 };

struct json_pieces {
    const char *text;
    const char *next; /* element; NULL after the last */
};

/* Both return a new reference, or NULL with a refusal that has its line. */

/* The document, in which the first member that is a list is empty. `text` must outlast `pieces`. */
json_t *json_pieces_open(struct json_pieces *pieces, const char *text, struct refusal *refusal);

/* That list's next element. */
json_t *json_pieces_next(struct json_pieces *pieces, struct refusal *refusal);

/* The line of a member of the document, of its element `index` unless that is negative, and of that
 * one's `key`. The nearest that is found. */
unsigned json_line_of(const char *text, const char *top, long index, const char *key);
