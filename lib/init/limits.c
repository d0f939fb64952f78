/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/limits.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DESCRIPTORS_NEEDED = 48 };

int limits_check_descriptors(struct problem *problem)
{
    int fds[DESCRIPTORS_NEEDED];
    int count = 0;

    while (count < DESCRIPTORS_NEEDED && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(fds[i]);
    if (count == DESCRIPTORS_NEEDED)
        return 0;
    return PROBLEM(problem, EMFILE, NULL, "fewer than %d descriptors are free; raise ulimit -n",
                   DESCRIPTORS_NEEDED);
}

/* By trying, since the affinity that a process starts with lacks the isolated cores. */
int cores_find_unusable(const cpu_set_t *cores)
{
    cpu_set_t before;
    int found = -1;

    sched_getaffinity(0, sizeof(before), &before);
    for (int core = 0; core < CPU_SETSIZE && found < 0; core++) {
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(core, &one);
        if (CPU_ISSET(core, cores) && sched_setaffinity(0, sizeof(one), &one) < 0)
            found = core;
    }
    sched_setaffinity(0, sizeof(before), &before);
    return found;
}

void cores_add_main_threads(void)
{
    cpu_set_t own;
    cpu_set_t main_thread;

    if (sched_getaffinity(0, sizeof(own), &own) == 0 &&
        sched_getaffinity(getpid(), sizeof(main_thread), &main_thread) == 0) {
        CPU_OR(&own, &own, &main_thread);
        sched_setaffinity(0, sizeof(own), &own);
    }
}

static int check_cores(const cpu_set_t *cores, const char *key, struct problem *problem)
{
    int core = CPU_COUNT(cores) > 0 ? cores_find_unusable(cores) : -1;

    if (core < 0)
        return 0;
    return PROBLEM(problem, EINVAL, key,
                   "this process cannot run on core %d; the machine has %ld, numbered "
                   "from 0: choose among them, or remove the line",
                   core, sysconf(_SC_NPROCESSORS_ONLN));
}

int limits_check_cores(const struct config *config, struct problem *problem)
{
    int result = check_cores(&config->primary_cores, "lcores_primary", problem);

    return result < 0 ? result : check_cores(&config->secondary_cores, "lcores_secondary", problem);
}

static rlim_t limit_on(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static bool may_lock_any(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) < 0 ||
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

int limits_check_memlock(const struct device *device, const struct pool_layout *pool,
                         struct problem *problem)
{
    size_t needed = pool_bytes(pool, true) + device->memory;
    rlim_t allowed = limit_on(RLIMIT_MEMLOCK);

    if (!device->driver->gapless_pool || allowed >= needed || may_lock_any())
        return 0;
    problem->port = device->index;
    return PROBLEM(problem, ENOBUFS, "device",
                   "AF_XDP must lock %zu MB of buffers, and ulimit -l (RLIMIT_MEMLOCK) allows %ju; "
                   "raise that, grant CAP_IPC_LOCK, or use packet:%s",
                   (needed >> 20) + 1, (uintmax_t)allowed >> 20, device->kernel.name);
}

uint64_t limits_read_number(const char *path, uint64_t fallback)
{
    FILE *file = fopen(path, "re");
    char text[32] = "";

    if (!file)
        return fallback;

    bool is_number = fgets(text, sizeof(text), file) && text[0] != 'm'; /* "max" */

    fclose(file);
    return is_number ? strtoull(text, NULL, 10) : fallback;
}

/* Up to the mount itself, which in a container may be the only part of `group` that exists. */
static uint64_t lowest_limit(const char *mount, char *group, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    char path[PATH_MAX];

    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        if (snprintf(path, sizeof(path), "%s%s/%s", mount, group, file) < (int)sizeof(path))
            lowest = RTE_MIN(lowest, limits_read_number(path, UINT64_MAX));
    }
    return lowest;
}

uint64_t limits_ram_bytes(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    char group[PATH_MAX];

    if (!groups)
        return bytes;
    while (fgets(line, sizeof(line), groups)) {
        uint64_t limit = UINT64_MAX;

        if (sscanf(line, "0::%4095[^\n]", group) == 1)
            limit = lowest_limit("/sys/fs/cgroup", group, "memory.max");
        else if (sscanf(line, "%*[0-9]:memory:%4095[^\n]", group) == 1)
            limit = lowest_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
        bytes = RTE_MIN(bytes, limit);
    }
    fclose(groups);
    return bytes;
}

const char *limits_memory_hint(void)
{
    if (limit_on(RLIMIT_AS) != RLIM_INFINITY)
        return ", or raise ulimit -v (RLIMIT_AS)";
    if (limit_on(RLIMIT_DATA) != RLIM_INFINITY)
        return ", or raise ulimit -d (RLIMIT_DATA)";
    return "";
}
