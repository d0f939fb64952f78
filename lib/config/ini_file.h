/* SPDX-License-Identifier: BSD-3-Clause */
/* The syntax of an .ini file. config.c and settings.c give the keys their meaning. */
#pragma once

#include "poller/base/log.h"

/* Sections and keys are in lower case; the value has lost its quotes and any comment. */
struct ini_entry {
    const char *section;
    const char *key;
    const char *value;
    unsigned line;
};

/* Returns 0, or a negative errno after describing the problem. */
typedef int ini_visitor(void *context, const struct ini_entry *entry, struct problem *problem);

/* Reads up to 1 MiB as text_decode() does. 0 or a negative errno. The caller frees `*text`. */
int ini_file_load(const char *path, char **text);

/* Calls `visit` for each key until one fails. Returns 0, or a negative errno after logging why. */
int ini_file_read(const char *path, ini_visitor *visit, void *context);
