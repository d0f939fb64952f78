/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/thread.h"

#include <signal.h>

static int kept_signal;

void thread_keep_signal(int signal)
{
    kept_signal = signal;
}

bool thread_is_real_time(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t blocked;

    /* Faults stay deliverable: the EAL catches SIGBUS when it runs out of hugepages. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    if (kept_signal)
        sigdelset(&blocked, kept_signal);

    pthread_attr_init(&attributes);
    if (thread_is_real_time()) {
        pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
        pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
        pthread_attr_setschedparam(&attributes, &(struct sched_param){0});
    }

    int error = pthread_attr_setsigmask_np(&attributes, &blocked);

    if (error == 0)
        error = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -error;
}
