/* SPDX-License-Identifier: BSD-3-Clause */
/* The words in which rules, slices and overflow nodes are written. */
#pragma once

#include "poller/base/log.h"

/* NAME, or NAME=VALUE. In lower case, and without quotes. */
struct word {
    const char *name;
    const char *value; /* NULL if there is no "=" */
};

/* Adds a word to what is being read. Returns 0, or a negative errno after describing the problem.
 */
typedef int word_taker(void *spec, const struct word *word, struct problem *problem);

/* Cuts a line up at spaces and commas, as far as a comment, and gives each word to `take`. */
int words_read(char *line, word_taker *take, void *spec, struct problem *problem);

/* Whether the line is empty, or only a comment. */
bool words_are_none(const char *line);
