/* SPDX-License-Identifier: BSD-3-Clause */
/* BPF programs on cgroups, network namespaces and interfaces. None is read. */
#include "lib/monitor/checks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Of Linux 6.6. */
enum { ATTACH_TCX_INGRESS = 46, ATTACH_TCX_EGRESS = 47 };

/* How many there are, or a negative errno. A kernel that lacks the hook has none. */
static int count_programs(int target, unsigned hook, unsigned flags)
{
    union bpf_attr query;

    memset(&query, 0, sizeof(query));
    query.query.target_fd = (uint32_t)target;
    query.query.attach_type = hook;
    query.query.query_flags = flags;
    if (syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof(query)) == 0)
        return (int)query.query.prog_cnt;
    return errno == EINVAL || errno == ENOSYS ? 0 : -errno;
}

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

/* False if it has none: the second version of cgroups has never been mounted, or it has ended. */
static bool read_cgroup(pid_t pid, char path[PATH_MAX])
{
    FILE *list = fopen(arena_format("/proc/%d/cgroup", pid), "re");
    char line[PATH_MAX];
    bool is_found = false;

    while (list && !is_found && fgets(line, sizeof(line), list))
        is_found = sscanf(line, "0::%4095[^\n]", path) == 1;
    if (list)
        fclose(list);
    return is_found;
}

static int count_on_cgroup(const char *path)
{
    static const unsigned hooks[] = {
        BPF_CGROUP_INET_INGRESS,  BPF_CGROUP_INET_EGRESS,  BPF_CGROUP_INET_SOCK_CREATE,
        BPF_CGROUP_INET4_BIND,    BPF_CGROUP_INET6_BIND,   BPF_CGROUP_INET4_CONNECT,
        BPF_CGROUP_INET6_CONNECT, BPF_CGROUP_UDP4_SENDMSG, BPF_CGROUP_UDP6_SENDMSG,
        BPF_CGROUP_UDP4_RECVMSG,  BPF_CGROUP_UDP6_RECVMSG, BPF_CGROUP_SETSOCKOPT,
    };
    int fd = open_cgroup(path);
    int count = fd < 0 ? fd : 0;

    for (size_t i = 0; i < sizeof(hooks) / sizeof(hooks[0]) && count == 0; i++)
        count = count_programs(fd, hooks[i], BPF_F_QUERY_EFFECTIVE);
    if (fd >= 0)
        close(fd);
    return count;
}

int programs_on_cgroup(pid_t pid)
{
    char first[PATH_MAX] = "";
    char present[PATH_MAX];
    /* A socket stays in the cgroup that it was made in. The monitor began in the same. */
    int count = read_cgroup(getpid(), first) ? count_on_cgroup(first) : 0;

    return count == 0 && read_cgroup(pid, present) && strcmp(first, present) != 0
               ? count_on_cgroup(present)
               : count;
}

int programs_on_lookup(void)
{
    int space = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

    if (space < 0)
        return -errno;

    int count = count_programs(space, BPF_SK_LOOKUP, 0);

    close(space);
    return count;
}

int programs_on_interface(unsigned index)
{
    int count = count_programs((int)index, ATTACH_TCX_INGRESS, 0);

    return count != 0 ? count : count_programs((int)index, ATTACH_TCX_EGRESS, 0);
}
