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
    struct shared *shared;
    const struct runtime *runtime; /* these two start the next process */
    struct arguments *eal;
    unsigned thread_count;
    pthread_t threads[MAX_ENGINES];
};

/*
 * Takes over `eal` if it succeeds. Else `poller->reason` says why not. Without those arguments the
 * process has no EAL, and maps the memory as a client does.
 */
int poller_start_process(struct poller *poller, struct shared *shared,
                         const struct runtime *runtime, struct arguments *eal);

int poller_start_thread(struct poller *poller, struct shared *shared);

/* The thread that watches a poller process. It ends when the lifeline does. */
void *watchdog_run(void *argument);

/* When the lifeline has ended: repairs what the process has left. */
void poller_bury(struct poller *poller, struct shared *shared);

/* After that: starts another. A thread takes over only if this process may no longer run one.
 * `fate` is for the log. */
void poller_replace(struct poller *poller, struct shared *shared, const char *fate);

void poller_stop(struct poller *poller, struct shared *shared);

/* Has udpdk-poller parse EAL arguments. -EINVAL, with a `reason`, if the EAL rejects them. */
int poller_check_arguments(const struct arguments *eal, char *reason, size_t size);
