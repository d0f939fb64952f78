/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/log.h"

#include "poller/base/atomic.h"
#include "poller/base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEVEL_UNREAD = -1 };

static _Atomic int kept_level = LEVEL_UNREAD;

/* Guards the sink and all limits. A signal handler may log over a thread that is logging. */
static pthread_mutex_t sink_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static udpdk_log_callback *sink;
static void *sink_context;

/* libudpdk-preload.so has it. */
extern bool udpdk_preload_has_stderr(void) __attribute__((weak, visibility("default")));

bool log_is_preloaded(void)
{
    return udpdk_preload_has_stderr != NULL;
}

bool log_has_stderr(void)
{
    return !udpdk_preload_has_stderr || udpdk_preload_has_stderr();
}

bool log_goes_to_stderr(void)
{
    pthread_mutex_lock(&sink_lock);

    bool has_callback = sink != NULL;

    pthread_mutex_unlock(&sink_lock);
    return !has_callback && log_has_stderr();
}

static int level_from_environment(void)
{
    static const char *const names[] = {
        [UDPDK_LOG_OFF] = "off",       [UDPDK_LOG_ERROR] = "error", [UDPDK_LOG_WARNING] = "warning",
        [UDPDK_LOG_NOTICE] = "notice", [UDPDK_LOG_INFO] = "info",   [UDPDK_LOG_DEBUG] = "debug",
    };
    const char *name = getenv("UDPDK_LOG");

    if (!name || !name[0])
        return getenv("UDPDK_DEBUG") ? UDPDK_LOG_DEBUG : UDPDK_LOG_NOTICE;
    for (int level = 0; level <= UDPDK_LOG_DEBUG; level++)
        if (names[level] && strcasecmp(name, names[level]) == 0)
            return level;
    return LEVEL_UNREAD;
}

static int present_level(void)
{
    int level = atomic_load(&kept_level);

    if (level != LEVEL_UNREAD)
        return level;

    int named = level_from_environment();

    if (atomic_compare_exchange_strong(&kept_level, &level,
                                       named == LEVEL_UNREAD ? UDPDK_LOG_NOTICE : named) &&
        named == LEVEL_UNREAD)
        log_warning("UDPDK_LOG is none of off, error, warning, notice, info and debug");
    return atomic_load(&kept_level);
}

int udpdk_log_level(int level)
{
    int earlier = present_level();

    return level < 0 ? earlier : atomic_exchange(&kept_level, level);
}

/* The thread that held it is not in the child. */
static void renew_lock(void)
{
    sink_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static __attribute__((constructor)) void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

void udpdk_log_to(udpdk_log_callback *callback, void *context)
{
    pthread_mutex_lock(&sink_lock);
    sink = callback;
    sink_context = context;
    pthread_mutex_unlock(&sink_lock);
}

/* Returns how many were held back before this one, or -1 if it must be too. */
static int admit(struct log_limit *limit)
{
    uint64_t now = clock_monotonic_ns();
    unsigned held_back = limit->count > LOG_BURST ? limit->count - LOG_BURST : 0;

    if (now - limit->period_began_ns < (uint64_t)LOG_PERIOD_S * NS_PER_S && limit->count > 0)
        return ++limit->count > LOG_BURST ? -1 : 0;
    *limit = (struct log_limit){now, 1};
    return (int)held_back;
}

static void emit(int level, char *line)
{
    /* The user's text must not break the line or drive the terminal. */
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    if (sink)
        sink(level, line, sink_context);
    else if (log_has_stderr())
        fprintf(stderr, "udpdk: %s\n", line);
}

void log_at(int level, struct log_limit *limit, const char *format, ...)
{
    char line[LOG_LINE_SIZE];
    va_list arguments;
    int error = errno;
    int cancel_state;

    if (level > present_level())
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&sink_lock);

    int held_back = limit ? admit(limit) : 0;
    size_t length = strlen(line);

    if (held_back > 0)
        snprintf(line + length, sizeof(line) - length, " (%d such messages were left out)",
                 held_back);
    if (held_back >= 0)
        emit(level, line);
    pthread_mutex_unlock(&sink_lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

void problem_describe(struct problem *problem, const char *key, const char *format, ...)
{
    int error = errno;
    va_list arguments;

    problem->key = key;
    va_start(arguments, format);
    vsnprintf(problem->text, sizeof(problem->text), format, arguments);
    va_end(arguments);
    errno = error;
}
