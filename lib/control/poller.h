/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and stopping the poller, as a process or as a thread. */
#pragma once

#include "lib/base/arguments.h"
#include "poller/base/runtime.h"
#include "poller/engine/instance.h"

#include <pthread.h>

enum poller_kind { POLLER_NONE, POLLER_PROCESS, POLLER_THREAD };

struct poller {
    enum poller_kind kind;
    char reason[320];   /* for it being of this kind */
    pid_t pid;          /* of a process */
    int lifeline;       /* to a process; see poller/base/protocol.h */
    pthread_t watchdog; /* of a process */
    const struct shared *shared;
    unsigned thread_count;
    pthread_t threads[MAX_ENGINES];
};

/* On failure, `poller->reason` says why. */
int poller_start_process(struct poller *poller, struct shared *shared,
                         const struct runtime *runtime, const struct arguments *eal);

int poller_start_thread(struct poller *poller, struct shared *shared);

/* The thread that watches a poller process. It ends when the lifeline does. */
void *watchdog_run(void *argument);

/* Whether the poller process holds any engine's. */
bool poller_has_a_lock(const struct shared *shared);

/* Call this when the lifeline has ended. A thread takes over, unless the engine was left locked. */
void poller_recover(struct poller *poller, struct shared *shared);

void poller_stop(struct poller *poller, struct shared *shared);

/* Has udpdk-poller parse EAL arguments. -EINVAL, with a `reason`, if the EAL rejects them. */
int poller_check_arguments(const struct arguments *eal, char *reason, size_t size);
