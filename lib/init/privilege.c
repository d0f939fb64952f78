/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/privilege.h"

#include "lib/base/thread.h"
#include "poller/base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Capabilities are each thread's own, and a signal is the only way into DPDK's threads. */
#define DROP_SIGNAL SIGRTMAX

enum { THREAD_TIMEOUT_US = 10000000, THREAD_CHECK_US = 50 };

static _Atomic pid_t has_dropped;

static void drop_in_this_thread(int signal)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    int error = errno;

    (void)signal;
    if (syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        syscall(SYS_capset, &header, none) == 0)
        atomic_store(&has_dropped, (pid_t)syscall(SYS_gettid));
    errno = error;
}

void privilege_prepare(void)
{
    sigaction(DROP_SIGNAL,
              &(struct sigaction){.sa_handler = drop_in_this_thread, .sa_flags = SA_RESTART}, NULL);
    thread_keep_signal(DROP_SIGNAL);
    /* A poller that is no longer root would look for DPDK's files elsewhere. */
    if (getuid() == 0)
        setenv("RUNTIME_DIRECTORY", "/var/run", 0);
}

static bool drop_in(pid_t thread)
{
    tgkill(getpid(), thread, DROP_SIGNAL);
    for (int us = 0; us < THREAD_TIMEOUT_US; us += THREAD_CHECK_US) {
        if (atomic_load(&has_dropped) == thread || tgkill(getpid(), thread, 0) < 0)
            return true;
        sleep_us(THREAD_CHECK_US);
    }
    return false;
}

static bool drop_in_all_threads(void)
{
    DIR *threads = opendir("/proc/self/task");
    bool is_done = threads != NULL;

    for (const struct dirent *entry; is_done && (entry = readdir(threads)) != NULL;)
        is_done = entry->d_name[0] == '.' || drop_in((pid_t)strtol(entry->d_name, NULL, 10));
    if (threads)
        closedir(threads);
    return is_done;
}

/* Without capabilities, root would still own the host's files. */
static void leave_root(const struct service *service, const struct runtime *runtime)
{
    /* For a heap that grows, and is mapped for DMA. */
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    setgroups(0, NULL);
    if (setresgid(service->gid, service->gid, service->gid) == 0) {
        runtime_hand_over(runtime, service->uid);
        if (setresuid(service->uid, service->uid, service->uid) == 0)
            return;
        runtime_hand_over(runtime, 0);
    }
    /* EINVAL: a user namespace that has no other user, and whose root is not the host's. */
    if (errno != EINVAL)
        log_warning("the daemon stays user 0, without capabilities; to let it change user, grant "
                    "CAP_SETUID, CAP_SETGID and CAP_CHOWN");
}

int privilege_drop(const struct service *service, const struct runtime *runtime,
                   struct problem *problem)
{
    if (geteuid() == 0)
        leave_root(service, runtime);
    if (drop_in_all_threads())
        return 0;
    return PROBLEM(problem, EPERM, NULL,
                   "cannot give up its privileges; mount /proc, and allow capset and prctl");
}
