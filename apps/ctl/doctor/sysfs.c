/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/doctor/sysfs.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAKE_PATH(path, format)                           \
    do {                                                  \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        vsnprintf(path, sizeof(path), format, arguments); \
        va_end(arguments);                                \
    } while (0)

bool sysfs_has(const char *format, ...)
{
    char path[PATH_MAX];

    MAKE_PATH(path, format);
    return access(path, F_OK) == 0;
}

long sysfs_number(const char *format, ...)
{
    char path[PATH_MAX];
    char text[32];

    MAKE_PATH(path, format);

    FILE *file = fopen(path, "re");
    long number = file && fgets(text, sizeof(text), file) ? strtol(text, NULL, 0) : -1;

    if (file)
        fclose(file);
    return number;
}

const char *sysfs_link(char name[NAME_MAX], const char *format, ...)
{
    char path[PATH_MAX];
    char target[PATH_MAX];

    MAKE_PATH(path, format);

    ssize_t length = readlink(path, target, sizeof(target) - 1);

    target[length > 0 ? length : 0] = '\0';
    snprintf(name, NAME_MAX, "%.*s", NAME_MAX - 1, basename(target));
    return name;
}

glob_t sysfs_find(const char *format, ...)
{
    char pattern[PATH_MAX];
    glob_t found = {0};

    MAKE_PATH(pattern, format);
    glob(pattern, 0, NULL, &found);
    return found;
}
