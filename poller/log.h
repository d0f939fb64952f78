/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages for the user, and the capture of DPDK's own. Nothing here runs per packet. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

/* False under the preload, if the program has put another file in the place of standard error. */
bool log_has_stderr(void);

/* Writes "udpdk: ...\n" to standard error. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Diverts DPDK's log, which is then shown only if $UDPDK_DEBUG is set. */
void log_capture_dpdk(void);

/* Takes a message from a library below us, as the diverted log does. */
void log_from_library(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Forgets what was captured. Call it before a step whose failure log_cause() should explain. */
void log_forget_cause(void);

/* The first error that DPDK logged since log_forget_cause(), else the text for `error`. */
const char *log_cause(int error);

/* Why a start failed, and which setting to blame. */
struct problem {
    const char *key;
    unsigned port; /* the section's place in the configuration, if it has one */
    char text[640];
};

/* Fills in `problem` with the fault and its remedy. Leaves errno alone. */
void problem_describe(struct problem *problem, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, as an expression worth -error. */
#define PROBLEM(problem, error, key, ...) (problem_describe(problem, key, __VA_ARGS__), -(error))
