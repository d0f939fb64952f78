/* SPDX-License-Identifier: BSD-3-Clause */
/* The doctor's findings. */
#pragma once

#include <stdbool.h>

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* udpdk starts, but not at its best */
    VERDICT_FAULT,
};

/* Adds a finding under `check`, which is one of the names in docs/programs.md. */
void report(const char *check, enum verdict verdict, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Gives the last finding the shell command that mends it, when root runs it. */
void report_remedy(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a command: the text as one word of the shell's. It lasts until the next call. */
const char *shell_word(const char *text);

/* Whether none so far is a fault. */
bool report_is_healthy(void);

/* Prints them all. False if any is a fault. */
bool report_print(bool as_json);
