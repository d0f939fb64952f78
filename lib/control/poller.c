/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/poller.h"

#include "lib/base/poller_request.h"
#include "lib/base/spawn.h"
#include "lib/base/thread.h"
#include "lib/fd/doorbells.h"
#include "poller/base/log.h"
#include "poller/base/protocol.h"
#include "poller/engine/instance.h"

#include <stdlib.h>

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
    arguments_add(command, "udpdk-poller");
    for (int i = 1; i < eal->count; i++)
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

int poller_start_process(struct poller *poller, struct shared *shared,
                         const struct runtime *runtime, const struct arguments *eal)
{
    char address[32];
    char answer[256];

    snprintf(address, sizeof(address), "%p", (void *)shared);

    const char *const extra[] = {runtime->folder, address};
    int fds[3 + MAX_ENGINES] = {doorbells.watcher, runtime->lock, spill_memory_file()};

    memcpy(fds + 3, doorbells.pollers, sizeof(doorbells.pollers));

    struct arguments *command = command_for(POLLER_ATTACH, extra, RTE_DIM(extra), eal);
    int result = poller->lifeline = command
                                        ? spawn_poller(command, fds, 3 + (int)shared->engine_count,
                                                       !log_has_stderr(), &poller->pid)
                                        : -ENOMEM;

    free(command);
    if (result < 0) {
        snprintf(poller->reason, sizeof(poller->reason),
                 "udpdk-poller cannot be run from the library's libexec folder: %s",
                 strerror(-result));
        return result;
    }
    result = poller_await_reply(poller->lifeline, answer, sizeof(answer));
    poller->shared = shared;
    if (result == 0 && (result = thread_start(&poller->watchdog, watchdog_run, poller)) < 0) {
        snprintf(answer, sizeof(answer), "no thread can watch it (%s)", strerror(-result));
        kill_poller(poller->pid, poller->lifeline);
    }
    if (result < 0) {
        snprintf(poller->reason, sizeof(poller->reason), "the secondary process failed: %s",
                 answer);
        reap_poller(poller->pid, &poller->lifeline);
        return result;
    }
    poller->kind = POLLER_PROCESS;
    engine_follow_poller(poller->lifeline);
    poller_request_set_lifeline(poller->lifeline);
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
    return 0;
}

bool poller_has_a_lock(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        if (engine_locked_by_poller(shared->engines[i]))
            return true;
    return false;
}

/* What a process has left half done under the lock cannot be mended. */
static void bury_process(struct poller *poller, struct shared *shared)
{
    engine_follow_poller(-1);
    await_poller_end(poller->pid, poller->lifeline);
    pthread_join(poller->watchdog, NULL);
    poller_request_set_lifeline(-1);
    reap_poller(poller->pid, &poller->lifeline);
    poller->kind = POLLER_NONE;
    if (poller_has_a_lock(shared))
        atomic_store(&shared->failed, true);
}

void poller_recover(struct poller *poller, struct shared *shared)
{
    bury_process(poller, shared);
    snprintf(poller->reason, sizeof(poller->reason), "the secondary process died");
    if (!atomic_load(&shared->failed) && poller_start_thread(poller, shared) == 0) {
        log_warning("the poller process died; a thread has taken over");
    } else {
        atomic_store(&shared->failed, true);
        log_error("the poller process died at work; sockets fail until udpdk is restarted");
        readyfds_ring_all();
    }
    /* It may have died between waking sleepers on paper and in fact. */
    sleepers_wake_all(&shared->sleepers);
}

void poller_stop(struct poller *poller, struct shared *shared)
{
    if (poller->kind == POLLER_NONE)
        return;
    tell_to_stop(shared);
    if (poller->kind == POLLER_PROCESS)
        bury_process(poller, shared);
    else
        join_threads(poller);
    poller->kind = POLLER_NONE;
}
