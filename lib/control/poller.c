/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/poller.h"

#include "lib/base/poller_request.h"
#include "lib/base/spawn.h"
#include "lib/base/thread.h"
#include "lib/control/eal_locks.h"
#include "lib/fd/doorbells.h"
#include "poller/base/heap.h"
#include "poller/base/log.h"
#include "poller/base/protocol.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"

#include <signal.h>
#include <stdlib.h>

enum { START_LOOK_MS = 300, START_LOOKS = 10, REPLACE_TRIES = 20 };

/* The caller frees the result. */
static struct arguments *command_for(const char *verb, const char *const *extra, int extra_count,
                                     const struct arguments *eal)
{
    struct arguments *command = calloc(1, sizeof(*command));

    if (!command)
        return NULL;
    arguments_add(command, "udpdk-poller");
    arguments_add(command, "%s", verb);
    for (int i = 0; i < extra_count; i++)
        arguments_add(command, "%s", extra[i]);
    if (eal)
        arguments_add(command, "udpdk-poller");
    for (int i = 1; eal && i < eal->count; i++)
        arguments_add(command, "%s", eal->values[i]);
    return command;
}

int poller_check_arguments(const struct arguments *eal, char *reason, size_t size)
{
    static const char *const first[] = {"udpdk-poller", "-d/dev/null/none.so"};
    struct arguments *command = command_for(POLLER_CHECK, first, RTE_DIM(first), eal);
    pid_t pid = 0;
    int lifeline = command ? spawn_poller(command, NULL, 0, true, &pid) : -ENOMEM;

    free(command);
    if (lifeline < 0)
        return lifeline;

    int result = poller_await_reply(lifeline, reason, size);

    reap_poller(pid, &lifeline);
    return result < 0 ? -EINVAL : 0;
}

/* The watchdog comes first, since the poller may be stopped before it has answered. */
static int begin(struct poller *poller, char *reason, size_t size)
{
    int result = thread_start(&poller->watchdog, watchdog_run, poller);

    if (result < 0) {
        snprintf(reason, size, "no thread can watch it (%s)", strerror(-result));
        kill_poller(poller->pid, poller->lifeline);
        return result;
    }
    engine_watch_holder(HOLDER_POLLER, poller->lifeline);
    result = poller_request_begin(poller->lifeline, poller->shared->port_count, reason, size);
    if (result < 0) {
        kill_poller(poller->pid, poller->lifeline);
        pthread_join(poller->watchdog, NULL);
        engine_watch_holder(HOLDER_POLLER, -1);
    }
    return result;
}

static void send_memory(int lifeline)
{
    struct memory_map map = {0};
    int fds[MAX_MEMORY_REGIONS];

    heap_export(&map, fds);
    unix_send_fds(lifeline, &map, map.count > 0 ? sizeof(map) : 1, fds, map.count);
}

int poller_start_process(struct poller *poller, struct shared *shared,
                         const struct runtime *runtime, struct arguments *eal)
{
    char address[32];
    char answer[256];

    snprintf(address, sizeof(address), "%p", (void *)shared);

    const char *const extra[] = {runtime->folder, address};
    int fds[2 + MAX_ENGINES] = {runtime->lock, spill_memory_file()};

    memcpy(fds + 2, doorbells.pollers, sizeof(doorbells.pollers));

    struct arguments *command = command_for(POLLER_ATTACH, extra, RTE_DIM(extra), eal);
    int result = poller->lifeline = command
                                        ? spawn_poller(command, fds, 2 + (int)shared->engine_count,
                                                       !log_has_stderr(), &poller->pid)
                                        : -ENOMEM;

    free(command);
    if (result < 0) {
        snprintf(poller->reason, sizeof(poller->reason),
                 "udpdk-poller cannot be run from the library's libexec folder: %s",
                 strerror(-result));
        return result;
    }
    if (!eal)
        send_memory(poller->lifeline);
    for (int i = 0; i < START_LOOKS && !wait_for_fd(poller->lifeline, POLLIN, START_LOOK_MS); i++)
        kill(poller->pid, SIGCONT); /* the watchdog comes later */
    result = poller_await_reply(poller->lifeline, answer, sizeof(answer));
    poller->shared = shared;
    if (result == 0)
        result = begin(poller, answer, sizeof(answer));
    if (result < 0) {
        snprintf(poller->reason, sizeof(poller->reason), "udpdk-poller has failed: %s", answer);
        reap_poller(poller->pid, &poller->lifeline);
        return result;
    }
    poller->kind = POLLER_PROCESS;
    poller->runtime = runtime;
    poller->eal = eal;
    store_relaxed(&shared->has_poller_process, true);
    return 0;
}

static void tell_to_stop(struct shared *shared)
{
    atomic_store(&shared->stopping, true);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

static void join_threads(struct poller *poller)
{
    while (poller->thread_count > 0)
        pthread_join(poller->threads[--poller->thread_count], NULL);
}

int poller_start_thread(struct poller *poller, struct shared *shared)
{
    for (unsigned i = 0; i < shared->loop_count; i++, poller->thread_count++) {
        int result = thread_start(&poller->threads[i], poller_run, shared->engines[i]);

        if (result < 0) {
            tell_to_stop(shared);
            join_threads(poller);
            return result;
        }
    }
    poller->kind = POLLER_THREAD;
    store_relaxed(&shared->has_poller_process, false);
    return 0;
}

void poller_bury(struct poller *poller, struct shared *shared)
{
    await_poller_end(poller->pid, poller->lifeline);
    pthread_join(poller->watchdog, NULL);
    poller_request_end();
    holder_has_gone(shared, HOLDER_POLLER);
    engine_watch_holder(HOLDER_POLLER, -1);
    reap_poller(poller->pid, &poller->lifeline);
    poller->kind = POLLER_NONE;
}

/* A secondary process that is killed while its EAL starts may leave DPDK's locks held. */
static int start_again(struct poller *poller, struct shared *shared)
{
    struct eal_locks locks;

    if (!poller->eal)
        return poller_start_process(poller, shared, poller->runtime, NULL);
    heap_lock();
    eal_locks_save(&locks);

    int result = poller_start_process(poller, shared, poller->runtime, poller->eal);

    if (result < 0)
        eal_locks_restore(&locks);
    heap_unlock();
    return result;
}

void poller_replace(struct poller *poller, struct shared *shared, const char *fate)
{
    int result = -EPIPE; /* it has died before it answered */

    for (int tries = 0; result == -EPIPE && tries < REPLACE_TRIES; tries++)
        result = start_again(poller, shared);
    if (result == 0) {
        log_warning("the poller process %s; process %d has taken over", fate, poller->pid);
    } else if (poller_start_thread(poller, shared) == 0) {
        log_warning("the poller process %s; a thread has taken over, since %s", fate,
                    poller->reason);
    } else {
        atomic_store(&shared->failed, true);
        log_error("the poller process %s, and nothing can take over; sockets fail until udpdk is "
                  "restarted",
                  fate);
        readyfds_ring_all();
        sleepers_wake_all(&shared->sleepers);
    }
}

void poller_stop(struct poller *poller, struct shared *shared)
{
    if (poller->kind != POLLER_NONE)
        tell_to_stop(shared);
    if (poller->kind == POLLER_PROCESS)
        poller_bury(poller, shared);
    join_threads(poller);
    poller->kind = POLLER_NONE;
    free(poller->eal);
    poller->eal = NULL;
}
