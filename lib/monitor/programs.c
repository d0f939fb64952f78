/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Counts the BPF programs on cgroups, network namespaces and interfaces. The kernel announces no
 * attachment, so this runs at every poll, and keeps its files open.
 */
#include "lib/monitor/checks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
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

int programs_on_cgroup(int folder)
{
    static const unsigned hooks[] = {
        BPF_CGROUP_INET_INGRESS,  BPF_CGROUP_INET_EGRESS,  BPF_CGROUP_INET_SOCK_CREATE,
        BPF_CGROUP_INET4_BIND,    BPF_CGROUP_INET6_BIND,   BPF_CGROUP_INET4_CONNECT,
        BPF_CGROUP_INET6_CONNECT, BPF_CGROUP_UDP4_SENDMSG, BPF_CGROUP_UDP6_SENDMSG,
        BPF_CGROUP_UDP4_RECVMSG,  BPF_CGROUP_UDP6_RECVMSG, BPF_CGROUP_SETSOCKOPT,
    };
    int count = 0;

    for (size_t i = 0; i < sizeof(hooks) / sizeof(hooks[0]) && count == 0; i++)
        count = count_programs(folder, hooks[i], BPF_F_QUERY_EFFECTIVE);
    return count;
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
