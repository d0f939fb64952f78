/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling the user, once, why something goes through the kernel. Any thread may call these. */
#pragma once

#include <stdbool.h>

enum { MAX_REASON_SIZE = 256 };

/* Returns a copy that is never freed. Equal texts get the same copy. */
const char *fallback_intern(const char *text);

/*
 * Logs "SUBJECT through the kernel: REASON", unless that reason has been given before. Returns the
 * interned reason.
 */
const char *fallback_log(const char *reason, const char *subject, ...)
    __attribute__((format(printf, 2, 3)));

bool fallback_is_logged(const char *reason);
