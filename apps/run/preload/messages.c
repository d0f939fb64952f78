/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk's messages must not disturb the program's files. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

static struct stat first_stderr;

void messages_open(void)
{
    fstat(STDERR_FILENO, &first_stderr);
}

bool udpdk_preload_has_stderr(void)
{
    struct stat now;

    return fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

void say(const char *format, ...)
{
    int error = errno;
    const char *level = getenv("UDPDK_LOG");
    va_list arguments;

    va_start(arguments, format);
    if (!(level && strcasecmp(level, "off") == 0) && udpdk_preload_has_stderr())
        vfprintf(stderr, format, arguments);
    va_end(arguments);
    errno = error;
}
