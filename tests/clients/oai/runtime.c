/* SPDX-License-Identifier: BSD-3-Clause */
/* What gtp_like.c needs of the rest of OAI. None of this is patched. */
#include <common/utils/ocp_itti/intertask_interface.h>
#include <common/utils/system.h>

#include <stdlib.h>
#include <sys/epoll.h>

static int set;

static __attribute__((constructor)) void make_set(void)
{
    set = epoll_create1(0);
}

void itti_subscribe_event_fd(task_id_t task, int fd)
{
    (void)task;
    if (epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) < 0)
        abort();
}

int itti_wait(void)
{
    struct epoll_event event;

    return epoll_wait(set, &event, 1, -1) == 1 ? event.data.fd : -1;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
void threadCreate(pthread_t *thread, void *(*run)(void *), void *argument, char *name, int core,
                  int priority)
{
    pthread_attr_t attributes;

    (void)name;
    (void)core;
    pthread_attr_init(&attributes);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, priority ? SCHED_RR : SCHED_OTHER);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){priority});
    if (pthread_create(thread, &attributes, run, argument) != 0)
        abort();
    pthread_attr_destroy(&attributes);
}
