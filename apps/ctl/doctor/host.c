/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/doctor/host.h"

#include "apps/ctl/doctor/sysfs.h"
#include "lib/init/hugepages.h"
#include "lib/init/limits.h"

#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

#define SMALL_POOL "/sys/kernel/mm/hugepages/hugepages-2048kB"

enum { HUGEPAGE_MB = 2 };

void check_hugepages(size_t megabytes, enum verdict severity)
{
    long total = sysfs_number(SMALL_POOL "/nr_hugepages");
    long spare =
        sysfs_number(SMALL_POOL "/free_hugepages") - sysfs_number(SMALL_POOL "/resv_hugepages");
    struct hugepages found;

    hugepages_find(&found, megabytes << 20);
    if (found.enough) {
        report("hugepages", VERDICT_OK, "the %zu MB that an instance needs are free", megabytes);
    } else if (total < 0) {
        report("hugepages", severity,
               "an instance needs %zu MB, and this kernel offers no pages of 2 MB", megabytes);
    } else {
        report("hugepages", severity, "an instance needs %zu MB, and %ld MB are free%s", megabytes,
               spare * HUGEPAGE_MB,
               severity == VERDICT_WARNING ? "; without them the poller is a thread" : "");
        report_remedy("echo %ld >" SMALL_POOL "/nr_hugepages",
                      total - spare + (long)megabytes / HUGEPAGE_MB + 1);
    }
}

void check_hugetlbfs(size_t megabytes, enum verdict severity)
{
    struct hugepages found;
    char folder[64] = "/dev/hugepages";

    hugepages_find(&found, megabytes << 20);
    if (!found.enough)
        hugepages_find_mount(&found, (size_t)HUGEPAGE_MB << 20, megabytes << 20);
    if (found.mount[0]) {
        report("hugetlbfs", VERDICT_OK, "this user can write to %s", found.mount);
        return;
    }
    if (geteuid() != 0)
        snprintf(folder, sizeof(folder), "/run/hugepages-%u", geteuid());
    report("hugetlbfs", severity,
           "none is mounted that this user can write to and that has room, and a poller process "
           "needs one");
    report_remedy("mkdir -p %s && mount -t hugetlbfs -o pagesize=2M,uid=%u none %s", folder,
                  geteuid(), folder);
}

void check_lockable_memory(size_t megabytes)
{
    const struct passwd *user = getpwuid(geteuid());
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (geteuid() == 0 || limit.rlim_cur >> 20 >= megabytes)
        return;
    report("permissions", VERDICT_FAULT,
           "the device must lock %zu MB, and ulimit -l allows %ju; a new limit holds from the next "
           "login",
           megabytes, (uintmax_t)limit.rlim_cur >> 20);
    report_remedy("echo %s - memlock unlimited >>/etc/security/limits.conf",
                  user ? shell_word(user->pw_name) : "'*'");
}

/* 0, or -EINVAL after reporting a finding. */
static int check_list(const cpu_set_t *cores, const char *key, int node)
{
    int unusable = cores_find_unusable(cores);

    if (unusable >= 0 && sysfs_number("/sys/devices/system/cpu/cpu%d/online", unusable) == 0) {
        report("cores", VERDICT_FAULT, "%s has core %d, which is offline", key, unusable);
        report_remedy("echo 1 >/sys/devices/system/cpu/cpu%d/online", unusable);
        return -EINVAL;
    }
    if (unusable >= 0) {
        report("cores", VERDICT_FAULT,
               "%s has core %d, which this process cannot run on; choose among the %ld, from 0, or "
               "remove the line",
               key, unusable, sysconf(_SC_NPROCESSORS_ONLN));
        return -EINVAL;
    }
    for (int core = 0; node >= 0 && core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, cores) &&
            !sysfs_has("/sys/devices/system/node/node%d/cpu%d", node, core)) {
            report("cores", VERDICT_WARNING,
                   "%s has core %d, which is not on the NIC's NUMA node %d; lscpu lists those that "
                   "are",
                   key, core, node);
            return -EINVAL;
        }
    }
    return 0;
}

void check_cores(const struct config *config, int node)
{
    bool is_fine = check_list(&config->primary_cores, "lcores_primary", node) == 0;
    cpu_set_t cores;

    is_fine &= check_list(&config->secondary_cores, "lcores_secondary", node) == 0;
    CPU_AND(&cores, &config->primary_cores, &config->secondary_cores);
    if (CPU_COUNT(&cores) > 0)
        report("cores", VERDICT_WARNING,
               "lcores_primary and lcores_secondary share a core, so the poller sleeps when idle; "
               "give it one of its own");
    else if (is_fine && sched_getaffinity(0, sizeof(cores), &cores) == 0)
        report("cores", VERDICT_OK, "this process may use %d", CPU_COUNT(&cores));
}
