/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/dpdk_log.h"

#include "poller/base/dpdk.h"

#include <pthread.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <stdio.h>
#include <string.h>

enum { CAUSE_SIZE = 200 };

static pthread_mutex_t cause_lock = PTHREAD_MUTEX_INITIALIZER;
static char cause[CAUSE_SIZE];
static char *last_words;
static size_t last_words_size;

void log_only_last_words(char *text, size_t size)
{
    udpdk_log_level(UDPDK_LOG_OFF);
    last_words = text;
    last_words_size = size;
}

/* `level` is DPDK's. */
static void capture(const char *text, size_t length, unsigned level)
{
    while (length > 0 && strchr("\n .", text[length - 1]))
        length--;
    log_at(UDPDK_LOG_DEBUG, NULL, "%.*s", (int)length, text);
    pthread_mutex_lock(&cause_lock);
    if (level <= RTE_LOG_ERR && cause[0] == '\0')
        snprintf(cause, sizeof(cause), "%.*s", (int)length, text);
    if (level <= RTE_LOG_CRIT && last_words) {
        size_t used = strlen(last_words);

        snprintf(last_words + used, last_words_size - used, " %.*s", (int)length, text);
    }
    pthread_mutex_unlock(&cause_lock);
}

static ssize_t write_dpdk_log(void *cookie, const char *text, size_t length)
{
    (void)cookie;
    capture(text, length, (unsigned)dpdk.rte_log_cur_msg_loglevel());
    return (ssize_t)length;
}

void log_capture_dpdk(void)
{
    static FILE *stream;

    if (!stream)
        stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_dpdk_log});
    dpdk.rte_openlog_stream(stream);
}

void log_from_library(const char *format, va_list arguments)
{
    char line[LOG_LINE_SIZE];

    vsnprintf(line, sizeof(line), format, arguments);
    capture(line, strlen(line), RTE_LOG_DEBUG);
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
    const char *text = cause[0]            ? cause
                       : dpdk.rte_strerror ? dpdk.rte_strerror(error)
                                           : strerror(error);
    pthread_mutex_unlock(&cause_lock);
    return text;
}
