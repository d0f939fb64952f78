/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/start/hugepages.h"

#include <dirent.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define POOLS "/sys/kernel/mm/hugepages"

static unsigned long read_count(const char *pool, const char *name)
{
    char path[PATH_MAX];
    char text[32] = "";

    snprintf(path, sizeof(path), POOLS "/%s/%s", pool, name);

    FILE *file = fopen(path, "re");

    if (!file)
        return 0;

    unsigned long count = fgets(text, sizeof(text), file) ? strtoul(text, NULL, 10) : 0;

    fclose(file);
    return count;
}

void hugepages_find_mount(struct hugepages *found, size_t page_size)
{
    FILE *mounts = setmntent("/proc/mounts", "re");
    char line[PATH_MAX];
    struct mntent mount;
    struct statfs status;

    if (!mounts)
        return;
    while (!found->mount[0] && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (strcmp(mount.mnt_type, "hugetlbfs") == 0 && access(mount.mnt_dir, R_OK | W_OK) == 0 &&
            statfs(mount.mnt_dir, &status) == 0 && (size_t)status.f_bsize == page_size)
            snprintf(found->mount, sizeof(found->mount), "%s", mount.mnt_dir);
    endmntent(mounts);
}

void hugepages_find(struct hugepages *found, size_t bytes)
{
    DIR *pools = opendir(POOLS);

    *found = (struct hugepages){0};
    if (!pools)
        return;
    for (const struct dirent *pool; (pool = readdir(pools)) != NULL;) {
        const char *size_kb = strchr(pool->d_name, '-'); /* hugepages-2048kB */
        size_t page_size = size_kb ? strtoul(size_kb + 1, NULL, 10) * 1024 : 0;
        unsigned long unused = read_count(pool->d_name, "free_hugepages");
        unsigned long promised = read_count(pool->d_name, "resv_hugepages");

        if (unused > promised && (unused - promised) * page_size >= bytes) {
            found->enough = true;
            hugepages_find_mount(found, page_size);
        }
    }
    closedir(pools);
}
