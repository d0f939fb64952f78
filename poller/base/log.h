/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages for the user. Nothing here runs per packet. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <udpdk/observe.h>

bool log_is_preloaded(void);

/* False under the preload, if the program has put another file in the place of standard error. */
bool log_has_stderr(void);

/* The same, and false if the application has a callback. */
bool log_goes_to_stderr(void);

/* One for each place that logs. It lets a burst through, and counts the rest of the period's. */
struct log_limit {
    uint64_t period_began_ns;
    unsigned count;
};

enum { LOG_LINE_SIZE = 2048, LOG_BURST = 10, LOG_PERIOD_S = 5 };

/* To the application's callback, or as "udpdk: ...\n" to standard error. `limit` may be NULL. */
void log_at(int level, struct log_limit *limit, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define LOG_LIMITED(level, ...)                 \
    do {                                        \
        static struct log_limit own_limit;      \
        log_at(level, &own_limit, __VA_ARGS__); \
    } while (0)

/* An error answers a call, or ends the instance, so it cannot come in floods. */
#define log_error(...) log_at(UDPDK_LOG_ERROR, NULL, __VA_ARGS__)
#define log_warning(...) LOG_LIMITED(UDPDK_LOG_WARNING, __VA_ARGS__)
#define log_notice(...) LOG_LIMITED(UDPDK_LOG_NOTICE, __VA_ARGS__)
#define log_info(...) LOG_LIMITED(UDPDK_LOG_INFO, __VA_ARGS__)

/* Why a start failed or a change was refused, and which setting or line to blame. */
struct problem {
    const char *key;
    unsigned port; /* the section's place in the configuration, if it has one */
    unsigned line; /* of the text that was read, or zero */
    char text[640];
};

/* Fills in `problem` with the fault and its remedy. Leaves errno alone. */
void problem_describe(struct problem *problem, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, as an expression worth -error. */
#define PROBLEM(problem, error, key, ...) (problem_describe(problem, key, __VA_ARGS__), -(error))
