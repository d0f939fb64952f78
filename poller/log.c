/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/log.h"

#include <errno.h>
#include <pthread.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_SIZE = 2048, CAUSE_SIZE = 200 };

static pthread_mutex_t cause_lock = PTHREAD_MUTEX_INITIALIZER;
static char cause[CAUSE_SIZE];

/* libudpdk-preload.so has it. */
extern bool udpdk_preload_has_stderr(void) __attribute__((weak, visibility("default")));

bool log_has_stderr(void)
{
    return !udpdk_preload_has_stderr || udpdk_preload_has_stderr();
}

void log_line(const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    /* The user's text must not break the line or drive the terminal. */
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    if (log_has_stderr())
        fprintf(stderr, "udpdk: %s\n", line);
}

static void capture(const char *text, size_t length, bool is_error)
{
    if (getenv("UDPDK_DEBUG") && log_has_stderr())
        fwrite(text, 1, length, stderr);

    while (length > 0 && strchr("\n .", text[length - 1]))
        length--;
    pthread_mutex_lock(&cause_lock);
    if (is_error && cause[0] == '\0')
        snprintf(cause, sizeof(cause), "%.*s", (int)length, text);
    pthread_mutex_unlock(&cause_lock);
}

static ssize_t write_dpdk_log(void *cookie, const char *text, size_t length)
{
    (void)cookie;
    capture(text, length, rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR);
    return (ssize_t)length;
}

void log_capture_dpdk(void)
{
    static FILE *stream;

    if (!stream)
        stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_dpdk_log});
    rte_openlog_stream(stream);
}

void log_from_library(const char *format, va_list arguments)
{
    char line[LINE_SIZE];

    vsnprintf(line, sizeof(line), format, arguments);
    capture(line, strlen(line), false);
}

void log_forget_cause(void)
{
    pthread_mutex_lock(&cause_lock);
    cause[0] = '\0';
    pthread_mutex_unlock(&cause_lock);
}

const char *log_cause(int error)
{
    /* Once set, the text stays as it is until the same thread forgets it. */
    pthread_mutex_lock(&cause_lock);
    const char *text = cause[0] ? cause : rte_strerror(error);
    pthread_mutex_unlock(&cause_lock);
    return text;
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
