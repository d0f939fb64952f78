/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/cgroups.h"

#include "lib/monitor/checks.h"
#include "poller/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
    MEMBERS = 1 + MAX_CLIENTS,
    /* The kernel announces no move, so each count looks up this many members in turn. */
    LOOKUPS = 16,
};

static struct cgroup {
    unsigned users;
    int folder; /* negative until it can be opened */
    char path[PATH_MAX];
} cgroups[2 * MEMBERS + 1];

static struct member {
    pid_t pid;
    int list; /* /proc/PID/cgroup, or negative */
    struct cgroup *first;
    struct cgroup *present;
} members[MEMBERS];

static unsigned cgroups_used;

/*
 * "ip netns exec" hides the host's mount. A new one is not made, since that would reset the options
 * of all others.
 */
static int open_cgroup(const char *path)
{
    static const char *const mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified",
                                         "/proc/1/root/sys/fs/cgroup",
                                         "/proc/1/root/sys/fs/cgroup/unified"};

    for (size_t i = 0; i < sizeof(mounts) / sizeof(mounts[0]); i++) {
        int fd = open(arena_format("%s%s", mounts[i], path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct statfs system;

        if (fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC)
            return fd;
        if (fd >= 0)
            close(fd);
    }
    return -ENOMEDIUM;
}

static void close_folder(struct cgroup *cgroup)
{
    if (cgroup->folder >= 0)
        close(cgroup->folder);
    cgroup->folder = -1;
}

static void put(struct cgroup *cgroup)
{
    if (cgroup && --cgroup->users == 0)
        close_folder(cgroup);
}

/* NULL if cgroup2 has never been mounted, or the process has ended. */
static struct cgroup *get_cgroup_of(const struct member *member)
{
    static char lines[16 * PATH_MAX] = "\n"; /* one for each hierarchy */
    ssize_t size = pread(member->list, lines + 1, sizeof(lines) - 2, 0);
    char path[PATH_MAX];

    lines[size > 0 ? size + 1 : 1] = '\0';

    const char *line = strstr(lines, "\n0::");
    struct cgroup *spare = NULL;

    if (!line || sscanf(line, "\n0::%4095[^\n]", path) != 1)
        return NULL;
    for (struct cgroup *cgroup = cgroups; cgroup < cgroups + cgroups_used; cgroup++) {
        if (cgroup->users == 0) {
            spare = cgroup;
        } else if (strcmp(cgroup->path, path) == 0) {
            cgroup->users++;
            return cgroup;
        }
    }
    spare = spare ? spare : &cgroups[cgroups_used++];
    spare->users = 1;
    spare->folder = -1;
    stpcpy(spare->path, path);
    return spare;
}

static void look_up(struct member *member)
{
    struct cgroup *last = member->present;

    member->present = get_cgroup_of(member);
    put(last);
}

void cgroups_follow(unsigned number, pid_t pid)
{
    if (number >= MEMBERS)
        return;

    struct member *member = &members[number];
    char path[32];

    if (member->pid && member->list >= 0)
        close(member->list);
    put(member->first);
    put(member->present);
    *member = (struct member){.pid = pid};
    if (!pid)
        return;
    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
    member->list = open(path, O_RDONLY | O_CLOEXEC);
    member->first = get_cgroup_of(member);
    look_up(member);
}

static int count_on(struct cgroup *cgroup)
{
    int count = cgroup->folder >= 0 ? programs_on_cgroup(cgroup->folder) : -ENOENT;

    if (count != -ENOENT)
        return count;

    /* It has been removed, and another of the same name may have replaced it. */
    bool was_removed = cgroup->folder >= 0;
    int folder = open_cgroup(cgroup->path);

    if (folder < 0)
        return was_removed ? 0 : folder;
    close_folder(cgroup);
    cgroup->folder = folder;
    return programs_on_cgroup(folder);
}

int cgroups_count_programs(void)
{
    static unsigned cursor;
    int count = 0;

    for (unsigned seen = 0, lookups = 0; seen < MEMBERS && lookups < LOOKUPS; seen++) {
        cursor = (cursor + 1) % MEMBERS;
        if (members[cursor].pid) {
            look_up(&members[cursor]);
            lookups++;
        }
    }
    for (struct cgroup *cgroup = cgroups; cgroup < cgroups + cgroups_used && count == 0; cgroup++)
        count = cgroup->users ? count_on(cgroup) : 0;
    return count;
}
