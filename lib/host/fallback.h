/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling the user, once, why something goes through the kernel. Any thread may call these. */
#pragma once

/* A copy of the text that lasts, and is the same for the same text. */
const char *fallback_reason(const char *text);

/*
 * Logs "SUBJECT through the kernel: REASON", unless that reason has been given before. Returns the
 * lasting copy.
 */
const char *fallback_say(const char *reason, const char *subject, ...)
    __attribute__((format(printf, 2, 3)));
