/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/children.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_SET_ASIDE = 64 };

static pid_t set_aside[MAX_SET_ASIDE];
static unsigned set_aside_count;

struct status {
    char state;
    pid_t parent;
};

/* All zero if there is no such process. */
static struct status status_of(pid_t process)
{
    char text[128];

    snprintf(text, sizeof(text), "/proc/%d/stat", process);

    FILE *file = fopen(text, "re");
    const char *name_end = file && fgets(text, sizeof(text), file) ? strrchr(text, ')') : NULL;

    if (file)
        fclose(file);
    if (!name_end || strlen(name_end) < sizeof(") S 1"))
        return (struct status){0};
    return (struct status){name_end[2], (pid_t)strtol(name_end + 3, NULL, 10)};
}

bool process_is_stopped(pid_t process)
{
    char state = status_of(process).state;

    return state == 'T' || state == 't';
}

static bool is_set_aside(pid_t process)
{
    for (unsigned i = 0; i < set_aside_count; i++)
        if (set_aside[i] == process)
            return true;
    return false;
}

/* Returns 0 after the last, and closes the folder then. */
static pid_t next_child(DIR *proc)
{
    for (const struct dirent *entry; proc && (entry = readdir(proc)) != NULL;) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);

        if (process > 0 && status_of(process).parent == getpid() && !is_set_aside(process))
            return process;
    }
    if (proc)
        closedir(proc);
    return 0;
}

void children_set_aside(void)
{
    DIR *proc = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0
                    ? opendir("/proc")
                    : NULL;

    for (pid_t child; (child = next_child(proc)) != 0;)
        if (set_aside_count < MAX_SET_ASIDE)
            set_aside[set_aside_count++] = child;
}

bool children_are_all_set_aside(void)
{
    DIR *proc = set_aside_count > 0 ? opendir("/proc") : NULL;
    bool are_all = proc != NULL;

    while (next_child(proc) != 0)
        are_all = false;
    return are_all;
}

void children_reap(pid_t spared, pid_t other)
{
    DIR *proc = opendir("/proc");

    for (pid_t child; (child = next_child(proc)) != 0;)
        if (child != spared && child != other)
            waitpid(child, NULL, WNOHANG);
}

void children_signal(int number, bool is_for_group)
{
    DIR *proc = opendir("/proc");

    for (pid_t child; (child = next_child(proc)) != 0;)
        if (!is_for_group || getpgid(child) != getpgrp())
            kill(child, number);
}
