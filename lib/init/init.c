/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_init(), udpdk_cleanup(), and what happens at fork() and exit(). */
#include "lib/base/thread.h"
#include "lib/control/supervisor.h"
#include "lib/event/set.h"
#include "lib/init/eal.h"
#include "lib/init/instance.h"
#include "lib/init/limits.h"
#include "lib/kernel/forks.h"

#include <stdlib.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static struct instance the_instance;
static _Thread_local bool holds_init_lock; /* a signal handler must not wait for it */
static bool running;
static bool forked; /* this is the child of a process in which udpdk had been started */

/* The child shares the parent's buffers and ports, and must leave them alone. */
static void after_fork_in_child(void)
{
    if (forked || !eal_is_running())
        return;
    forked = true;
    calls_disown();
    forks_disown();
    sets_disown();
    if (running)
        instance_disown();
}

static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

struct attempt {
    enum start_depth depth;
    int result;
};

static void *run_attempt(void *argument)
{
    struct attempt *attempt = argument;
    struct problem problem = {0};

    attempt->result = attempt->depth == START_TRIAL
                          ? trial_run(&the_instance, &problem)
                          : instance_start(&the_instance, attempt->depth, &problem);
    if (attempt->result < 0)
        config_report(&the_instance.config, &problem);
    return NULL;
}

/* On a thread of its own, because the EAL pins the one that starts it and makes it an lcore. */
static int start_on_new_thread(enum start_depth depth)
{
    struct attempt attempt = {depth, 0};
    pthread_t thread;
    int result = thread_start(&thread, run_attempt, &attempt);

    if (result < 0) {
        log_error("cannot start a thread (%s); raise ulimit -u%s", strerror(-result),
                  limits_memory_hint());
        return result;
    }
    pthread_join(thread, NULL);
    return attempt.result;
}

/* For a check or a trial, returns how many running instances it would join: 0 or 1. */
static int start(const char *path, enum start_depth depth)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct instance *instance = &the_instance;
    const cpu_set_t *cores = &instance->config.primary_cores;

    sets_watch_forks();
    pthread_once(&once, watch_for_forks);
    memset(instance, 0, sizeof(*instance));

    int result = config_load(&instance->config, path);

    if (result == 0)
        result = start_on_new_thread(depth);
    if (result < 0 || depth != START_RUN) {
        config_release(&instance->config);
        return result < 0 ? result : instance->is_client;
    }
    if (CPU_COUNT(cores) > 0)
        sched_setaffinity(0, sizeof(*cores), cores);
    if (instance->is_client)
        log_notice("%s: joined the running instance", instance->runtime.name);
    else
        log_notice("%s: the poller is a %s: %s", instance->runtime.name,
                   instance->poller.kind == POLLER_PROCESS ? "secondary process" : "thread",
                   instance->poller.reason);
    running = true;
    return 0;
}

/* Returns the cancel state for unlock_init(). */
static int lock_init(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    holds_init_lock = true;
    pthread_mutex_lock(&init_lock);
    return cancel_state;
}

static void unlock_init(int cancel_state)
{
    pthread_mutex_unlock(&init_lock);
    holds_init_lock = false;
    pthread_setcancelstate(cancel_state, NULL);
}

static int refuse(int error, const char *message)
{
    log_error("%s", message);
    return -error;
}

static int try_to_start(const char *path, enum start_depth depth)
{
    path = config_path(path);
    if (!path)
        return (int)public_result(-EINVAL);
    if (forked)
        return (int)public_result(
            refuse(ENOTSUP, "DPDK cannot be used in the child of a fork; start udpdk after it"));
    if (holds_init_lock || !call_may_begin())
        return (int)public_result(-EDEADLK);

    int cancel_state = lock_init();
    int result = running ? refuse(EALREADY, "already running; call udpdk_cleanup() first")
                         : start(path, depth);

    unlock_init(cancel_state);
    return (int)public_result(result);
}

int udpdk_init_file(const char *path)
{
    return try_to_start(path, START_RUN);
}

int udpdk_check_file(const char *path)
{
    return try_to_start(path, START_CHECK);
}

int udpdk_try_file(const char *path)
{
    return try_to_start(path, START_TRIAL);
}

int udpdk_init(int argc, char *argv[])
{
    const char *joined = NULL; /* -cFILE; a word like -count must not beat a separate -c FILE */

    for (int i = 1; argv && i < argc && argv[i]; i++) {
        if (strcmp(argv[i], "-c") == 0)
            return udpdk_init_file(i + 1 < argc && argv[i + 1] ? argv[i + 1] : "");
        if (!joined && strncmp(argv[i], "-c", 2) == 0 && access(argv[i] + 2, F_OK) == 0)
            joined = argv[i] + 2;
    }
    return udpdk_init_file(joined);
}

void udpdk_cleanup(void)
{
    /* From a signal handler, over a call that cannot end before we return. at_exit() will do. */
    if (forked || holds_init_lock || !call_may_begin())
        return;

    int cancel_state = lock_init();

    if (running) {
        running = false;
        instance_stop();
        config_release(&the_instance.config);
    }
    unlock_init(cancel_state);
}

static void remove_files(void)
{
    eal_remove_files();
    runtime_release(&the_instance.runtime);
}

/* For a program that exits without udpdk_cleanup(). Other threads may be in calls, so nothing
 * stops. */
static __attribute__((destructor)) void at_exit(void)
{
    if (forked || pthread_mutex_trylock(&init_lock) != 0)
        return;
    if (running) {
        instance_flush(&the_instance);
        /* A program that knows nothing of udpdk may have a seccomp filter that forbids it. */
        if (load_relaxed(&the_instance.shared->has_adopted))
            supervisor_end_with(&the_instance, remove_files);
        else
            remove_files();
    }
    pthread_mutex_unlock(&init_lock);
}
