/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading an .ini file as people save it. What its keys mean is config.c's business. */
#pragma once

#include "poller/base/log.h"

enum { INI_FILE_MAX_BYTES = 1 << 20 };

/* Sections and keys are in lower case; the value has lost its quotes and any comment. */
struct ini_entry {
    const char *section;
    const char *key;
    const char *value;
    unsigned line;
};

/* Returns 0, or a negative errno after describing the problem. */
typedef int ini_visitor(void *context, const struct ini_entry *entry, struct problem *problem);

/* Calls `visit` for each key until one fails. On failure `*line` is the line at fault, or 0. */
int ini_file_read(const char *path, ini_visitor *visit, void *context, unsigned *line,
                  struct problem *problem);
