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
    size_t needed = pool_bytes(pool, true);
    rlim_t allowed = limit_on(RLIMIT_MEMLOCK);

    if (!device->driver->gapless_pool || allowed >= needed || may_lock_any())
        return 0;
    problem->port = device->index;
    return PROBLEM(problem, ENOBUFS, "device",
                   "AF_XDP must lock %zu MB of buffers, and ulimit -l (RLIMIT_MEMLOCK) allows %ju; "
                   "raise that, grant CAP_IPC_LOCK, or use packet:%s",
                   (needed >> 20) + 1, (uintmax_t)allowed >> 20, device->kernel.name);
}

static uint64_t read_limit(const char *path)
{
    FILE *file = fopen(path, "re");
    char text[32] = "";

    if (!file)
        return UINT64_MAX;

    bool is_number = fgets(text, sizeof(text), file) && text[0] != 'm'; /* "max" */

    fclose(file);
    return is_number ? strtoull(text, NULL, 10) : UINT64_MAX;
}

/* Up to the mount itself, which in a container may be the only part of `group` that exists. */
static uint64_t lowest_limit(const char *mount, char *group, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    char path[PATH_MAX];

    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        if (snprintf(path, sizeof(path), "%s%s/%s", mount, group, file) < (int)sizeof(path))
            lowest = RTE_MIN(lowest, read_limit(path));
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
