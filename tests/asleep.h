/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

static inline bool is_asleep(pid_t thread)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);

    FILE *file = fopen(text, "r");
    bool asleep = file && fgets(text, sizeof(text), file) && strstr(text, ") S ");

    if (file)
        fclose(file);
    return asleep;
}
