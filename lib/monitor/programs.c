/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Counts the BPF programs on cgroups, network namespaces and interfaces. The kernel announces no
 * attachment, so this runs at every poll, and keeps its files open.
 */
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

/* A process's cgroup of version 2. */
struct cgroup {
    int list;   /* /proc/PID/cgroup; each of these two is negative until it can be opened */
    int folder; /* of `path` */
    char path[PATH_MAX]; /* empty if cgroup2 has never been mounted, or the process has ended */
};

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

static void close_folder(struct cgroup *cgroup)
{
    if (cgroup->folder >= 0)
        close(cgroup->folder);
    cgroup->folder = -1;
}

/* Finds out where the process is now. */
static void follow_process(struct cgroup *cgroup, pid_t pid)
{
    static char lines[16 * PATH_MAX] = "\n"; /* one for each hierarchy */
    char path[PATH_MAX] = "";

    if (cgroup->list < 0)
        cgroup->list = open(arena_format("/proc/%d/cgroup", pid), O_RDONLY | O_CLOEXEC);

    ssize_t size = pread(cgroup->list, lines + 1, sizeof(lines) - 2, 0);

    lines[size > 0 ? size + 1 : 1] = '\0';

    const char *line = strstr(lines, "\n0::");

    if (line)
        sscanf(line, "\n0::%4095[^\n]", path);
    if (strcmp(path, cgroup->path) != 0)
        close_folder(cgroup);
    stpcpy(cgroup->path, path);
}

static int count_on_cgroup(struct cgroup *cgroup)
{
    static const unsigned hooks[] = {
        BPF_CGROUP_INET_INGRESS,  BPF_CGROUP_INET_EGRESS,  BPF_CGROUP_INET_SOCK_CREATE,
        BPF_CGROUP_INET4_BIND,    BPF_CGROUP_INET6_BIND,   BPF_CGROUP_INET4_CONNECT,
        BPF_CGROUP_INET6_CONNECT, BPF_CGROUP_UDP4_SENDMSG, BPF_CGROUP_UDP6_SENDMSG,
        BPF_CGROUP_UDP4_RECVMSG,  BPF_CGROUP_UDP6_RECVMSG, BPF_CGROUP_SETSOCKOPT,
    };

    if (!cgroup->path[0])
        return 0;
    if (cgroup->folder < 0)
        cgroup->folder = open_cgroup(cgroup->path);

    int count = cgroup->folder < 0 ? cgroup->folder : 0;

    for (size_t i = 0; i < sizeof(hooks) / sizeof(hooks[0]) && count == 0; i++)
        count = count_programs(cgroup->folder, hooks[i], BPF_F_QUERY_EFFECTIVE);
    return count;
}

/* A socket stays in the cgroup that it was made in. The monitor began in the application's first.
 */
int programs_on_cgroup(pid_t pid)
{
    static struct cgroup first = {.list = -1, .folder = -1};
    static struct cgroup present = {.list = -1, .folder = -1};
    int count = first.folder >= 0 ? count_on_cgroup(&first) : -ENOENT;

    if (count == -ENOENT) { /* it is not open yet, or has been removed */
        close_folder(&first);
        follow_process(&first, getpid());
        count = count_on_cgroup(&first);
    }
    follow_process(&present, pid);
    if (count != 0 || strcmp(first.path, present.path) == 0)
        return count;
    count = count_on_cgroup(&present);
    if (count == -ENOENT) /* another of the same name may have replaced it */
        close_folder(&present);
    return count == -ENOENT ? count_on_cgroup(&present) : count;
}

int programs_on_lookup(void)
{
    static int namespace = -1;

    if (namespace < 0 && (namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return -errno;
    return count_programs(namespace, BPF_SK_LOOKUP, 0);
}

int programs_on_interface(unsigned index)
{
    int count = count_programs((int)index, ATTACH_TCX_INGRESS, 0);

    return count != 0 ? count : count_programs((int)index, ATTACH_TCX_EGRESS, 0);
}
