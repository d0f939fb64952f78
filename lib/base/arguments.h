/* SPDX-License-Identifier: BSD-3-Clause */
/* An argv under construction. Start from all zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_ARGUMENTS = 256, ARGUMENT_BYTES = 32768 };

struct arguments {
    char *values[MAX_ARGUMENTS + 1];
    int count;
    bool overflowed;
    size_t used;
    char text[ARGUMENT_BYTES];
};

void arguments_add(struct arguments *list, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds each word of `text`. Quotes group words, as in a shell. */
void arguments_add_words(struct arguments *list, const char *text);
