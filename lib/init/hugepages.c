/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/hugepages.h"

#include "lib/init/limits.h"
#include "poller/base/runtime.h"

#include <dirent.h>
#include <glob.h>
#include <mntent.h>
#include <rte_memory.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#define POOLS "/sys/kernel/mm/hugepages"
#define NODES "/sys/devices/system/node/node[0-9]*"

/* For the alignment of the largest pages; and for the memzones' table and the smaller files. */
enum { FURTHER_ADDRESSES_MB = 2048, FURTHER_FILES_KB = 384 };

/* For a driver's own state and its rings. */
enum { DRIVER_KB = 8192 };

static unsigned long read_count(const char *pool, const char *name)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), POOLS "/%s/%s", pool, name);
    return limits_read_number(path, 0);
}

void hugepages_find_mount(struct hugepages *found, size_t page_size, size_t bytes)
{
    FILE *mounts = setmntent("/proc/mounts", "re");
    char line[PATH_MAX];
    struct mntent mount;
    struct statfs status;

    if (!mounts)
        return;
    while (!found->mount[0] && getmntent_r(mounts, &mount, line, sizeof(line)))
        if (strcmp(mount.mnt_type, "hugetlbfs") == 0 && access(mount.mnt_dir, R_OK | W_OK) == 0 &&
            statfs(mount.mnt_dir, &status) == 0 && (size_t)status.f_bsize == page_size &&
            (status.f_blocks == 0 || status.f_bavail > bytes / page_size)) /* zero: no quota */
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

        if (page_size > 0 && unused > promised && (unused - promised) * page_size >= bytes) {
            found->enough = true;
            hugepages_find_mount(found, page_size, bytes);
        }
    }
    closedir(pools);
}

/* At least one. */
static size_t count_of(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 1;

    globfree(&found);
    return count;
}

struct shortage hugepages_check_addresses(bool of_each_size)
{
    size_t types = count_of(NODES) * (of_each_size ? count_of(POOLS "/*") : 1);
    size_t megabytes =
        RTE_MIN(types * RTE_MAX_MEM_MB_PER_TYPE, (size_t)RTE_MAX_MEM_MB) + FURTHER_ADDRESSES_MB;
    void *area = mmap(NULL, megabytes << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct shortage shortage = {0};

    if (area != MAP_FAILED) {
        munmap(area, megabytes << 20);
        return shortage;
    }
    snprintf(shortage.fault, sizeof(shortage.fault),
             "DPDK needs %zu GB of address space to use hugepages, and this process has less",
             megabytes >> 10);
    snprintf(shortage.remedy, sizeof(shortage.remedy), "raise ulimit -v (RLIMIT_AS)");
    return shortage;
}

bool hugepages_lack_on_node(int node)
{
    char pattern[128];
    glob_t pools = {0};
    uint64_t free_kb = 0;

    snprintf(pattern, sizeof(pattern), "/sys/devices/system/node/node%d/hugepages/*/free_hugepages",
             node);

    bool is_known = glob(pattern, GLOB_NOSORT, NULL, &pools) == 0;

    for (size_t i = 0; i < pools.gl_pathc; i++)
        free_kb += limits_read_number(pools.gl_pathv[i], 0) *
                   strtoul(strrchr(pools.gl_pathv[i], '-') + 1, NULL, 10);
    globfree(&pools);
    return is_known && free_kb < DRIVER_KB;
}

struct shortage hugepages_check_file_size(size_t megabytes)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    struct shortage shortage = {0};

    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur >> 20 > megabytes)
        return shortage;
    snprintf(shortage.fault, sizeof(shortage.fault),
             "DPDK keeps %zu MB of hugepages in a file, which ulimit -f forbids", megabytes);
    snprintf(shortage.remedy, sizeof(shortage.remedy), "raise that limit (RLIMIT_FSIZE)");
    return shortage;
}

struct shortage hugepages_check_files(void)
{
    size_t tables = count_of(NODES) * RTE_MAX_MEMSEG_PER_TYPE * sizeof(struct rte_memseg);
    size_t needed_kb = 2 * ((tables >> 10) + FURTHER_FILES_KB); /* the owner and the poller */
    struct shortage shortage = {0};
    char folder[PATH_MAX];
    size_t room_kb = runtime_room_for_dpdk(folder) >> 10;

    if (room_kb >= needed_kb)
        return shortage;
    snprintf(shortage.fault, sizeof(shortage.fault),
             "DPDK needs %zu KB for its files in %.40s, and %zu are free", needed_kb, folder,
             room_kb);
    snprintf(shortage.remedy, sizeof(shortage.remedy),
             "make room there, or name another folder in RUNTIME_DIRECTORY");
    return shortage;
}
