/* SPDX-License-Identifier: BSD-3-Clause */
/* A set that has nothing of udpdk's is waited for in the kernel, at next to no cost. */
#include "lib/event/set.h"
#include "poller/base/unix_socket.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* A waiter that takes longer to come back has left by longjmp(), or was cancelled. */
    WAKE_PATIENCE_US = 100000,
    WAKE_POLL_US = 50,
    COARSE_TICK_MS = 10,
};

static int64_t coarse_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * MS_PER_S + now.tv_nsec / NS_PER_MS;
}

/* libc's own calls. By their names, the preload would send them back here. */
static __typeof__(epoll_wait) *libc_epoll_wait;
static __typeof__(epoll_pwait) *libc_epoll_pwait;

static __attribute__((constructor)) void find_libc(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

    libc_epoll_wait = dlsym(libc, "epoll_wait");
    libc_epoll_pwait = dlsym(libc, "epoll_pwait");
}

static int wait_in_kernel_set(int fd, struct epoll_event *events, int room, int timeout,
                              const sigset_t *mask)
{
    int count = mask ? libc_epoll_pwait(fd, events, room, timeout, mask)
                     : libc_epoll_wait(fd, events, room, timeout);

    return count < 0 ? -errno : count;
}

static void remove_direct_waiter(struct set *set)
{
    unsigned count = load_relaxed(&set->direct_waiters);

    while (count > 0 && !atomic_compare_exchange_weak(&set->direct_waiters, &count, count - 1))
        continue;
}

int set_wait_directly(struct set *set, int fd, struct epoll_event *events, int room, int *timeout,
                      const sigset_t *mask)
{
    if (*timeout == 0)
        return sets_strip_readyfds(events, wait_in_kernel_set(fd, events, room, 0, mask));

    int64_t started_at = *timeout > 0 ? coarse_ms() : 0;

    atomic_fetch_add(&set->direct_waiters, 1);

    int count =
        set_has_udpdk_members(set) ? -EAGAIN : wait_in_kernel_set(fd, events, room, *timeout, mask);

    remove_direct_waiter(set);
    if (count > 0)
        count = sets_strip_readyfds(events, count) ?: -EAGAIN;
    if (count == -EAGAIN && *timeout > 0) {
        int64_t spent = RTE_MAX(coarse_ms() - started_at - COARSE_TICK_MS, INT64_C(0));

        *timeout = (int)RTE_MAX(*timeout - spent, INT64_C(0));
    }
    return count;
}

/* A descriptor that is always readable, and that looks like the set's readiness descriptor, wakes
 * them all. */
void set_wake_direct_waiters(struct set *set)
{
    atomic_thread_fence(
        memory_order_seq_cst); /* a waiter counts itself, and then reads the members */
    if (!set_has_udpdk_members(set) || load_relaxed(&set->direct_waiters) == 0)
        return;

    int fd = eventfd(1, EFD_CLOEXEC);

    epoll_ctl(set->kernel_set, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){EPOLLIN, {.u64 = (uintptr_t)set}});
    for (int us = 0; us < WAKE_PATIENCE_US && atomic_load(&set->direct_waiters) > 0;
         us += 2 * WAKE_POLL_US)
        sleep_us(WAKE_POLL_US);
    atomic_store(&set->direct_waiters, 0);
    epoll_ctl(set->kernel_set, EPOLL_CTL_DEL, fd, NULL);
    close_fd(&fd);
}
