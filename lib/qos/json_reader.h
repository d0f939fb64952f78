/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Walks through JSON text without building a tree. Jansson decodes each string and number.
 *
 * Jansson alone falls short in two ways: its tree can take a hundred times the text's size, and it
 * refuses the comments, bare hexadecimal numbers and trailing commas that an intent may have.
 */
#pragma once

#include "poller/base/log.h"

#include <jansson.h>

struct json_reader {
    const char *next;
    const char *blamed; /* the place that a message is about: a syntax error, or the last name */
    struct problem *problem;
};

enum { JSON_WORD_SIZE = 96 };

/* Its name and value are in lower case. A value that is no string or whole number is "?". */
struct json_member {
    char name[JSON_WORD_SIZE];
    char value[JSON_WORD_SIZE];
    json_type type;
    const char *name_at;
    const char *value_at; /* from where an object or array can be read */
};

/* Skips spaces and comments, and returns the next character. */
char json_peek(struct json_reader *reader);

/* Whether `c` comes next. If so, it is consumed. */
bool json_accept(struct json_reader *reader, char c);

/* The rest fail with a negative errno, after describing the problem. */

/* Inside an object or array that ends with `closing`: 1 before each element, then 0. */
int json_next(struct json_reader *reader, char closing, bool is_first);

int json_read_member(struct json_reader *reader, struct json_member *member);
int json_expect_end(struct json_reader *reader);
