/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the words of a rule or a slice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Why a change is refused. */
struct refusal {
    unsigned line; /* zero if the text has only one */
    char text[320];
};

void refusal_describe(struct refusal *refusal, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same, as an expression worth -error. */
#define REFUSE(refusal, error, ...) (refusal_describe(refusal, __VA_ARGS__), -(error))

/* NAME, or NAME=VALUE. */
struct word {
    const char *name;
    const char *value; /* NULL if there is no "=" */
};

/*
 * Cuts the next word out of a line, in lower case and without quotes, and moves `*line` past it.
 * Spaces and commas lie between words. False at the end, or at a comment.
 */
bool word_next(char **line, struct word *word);

/* Decimal, or hexadecimal after 0x. Returns what follows it, or NULL if it is no number up to
 * `most`. */
const char *number_read(const char *text, uint32_t most, uint32_t *number);

/* Bits a second, such as 2.5M or 100mbit. */
bool rate_read(const char *text, uint64_t *rate);

#define RATE_EXPECTED "bits a second from 8k to 1000G, such as 500k, 2.5M or 10G"

bool slice_name_is_valid(const char *name);
