/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/fallback.h"

#include "poller/base/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MAX_REASONS = 255 };

/* Without a lock or malloc(), since a send may come from a signal handler. */
static struct reason {
    char text[MAX_REASON_SIZE];
    atomic_bool is_written;
    atomic_bool is_logged;
} reasons[MAX_REASONS], overflow = {"for further reasons", true, false};
static atomic_uint count;

static struct reason *find(const char *text)
{
    unsigned known = atomic_load(&count);

    for (unsigned i = 0; i < known; i++)
        if (atomic_load(&reasons[i].is_written) &&
            strncmp(reasons[i].text, text, MAX_REASON_SIZE - 1) == 0)
            return &reasons[i];
    while (known < MAX_REASONS && !atomic_compare_exchange_weak(&count, &known, known + 1))
        continue;
    if (known == MAX_REASONS)
        return &overflow;
    memcpy(reasons[known].text, text, strnlen(text, MAX_REASON_SIZE - 1));
    atomic_store(&reasons[known].is_written, true);
    return &reasons[known];
}

const char *fallback_intern(const char *text)
{
    return find(text)->text;
}

bool fallback_is_logged(const char *reason)
{
    return atomic_load(&find(reason)->is_logged);
}

const char *fallback_log(const char *reason, const char *subject, ...)
{
    struct reason *known = find(reason);
    char text[MAX_REASON_SIZE];
    va_list arguments;

    if (atomic_load(&known->is_logged) || atomic_exchange(&known->is_logged, true))
        return known->text;
    va_start(arguments, subject);
    vsnprintf(text, sizeof(text), subject, arguments);
    va_end(arguments);
    log_at(UDPDK_LOG_NOTICE, NULL, "%s through the kernel: %s", text, known->text);
    return known->text;
}
