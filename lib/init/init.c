/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_init(), udpdk_cleanup(), and what happens at fork() and exit(). */
#include "lib/base/thread.h"
#include "lib/client/find.h"
#include "lib/fd/call.h"
#include "lib/init/eal.h"
#include "lib/init/fork.h"
#include "lib/init/instance.h"
#include "lib/peer/peers.h"

#include <stdlib.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static struct instance the_instance;
static _Thread_local bool holds_init_lock; /* a signal handler must not wait for it */
static bool running;
static void before_fork(void)
{
    fork_prepare(&the_instance);
}

static void after_fork_in_child(void)
{
    running = fork_finish_in_child(&the_instance) == FORK_JOINED;
    if (!holds_init_lock)
        init_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* This early, so that the program's own handlers can use its sockets. */
static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(before_fork, fork_finish_in_parent, after_fork_in_child);
}

static int run_trial(struct problem *problem)
{
    return trial_run(&the_instance, problem);
}

static int start_loaded(enum start_depth depth)
{
    struct problem problem = {0};
    int result = depth == START_TRIAL ? run_on_new_thread(run_trial, &problem)
                                      : instance_start(&the_instance, depth, &problem);

    if (result < 0)
        config_report(&the_instance.config, &problem);
    return result;
}

/* For a check or a trial, returns how many running instances it would join: 0 or 1. */
static int start(const char *path, enum start_depth depth)
{
    struct instance *instance = &the_instance;
    const cpu_set_t *cores = &instance->config.primary_cores;

    memset(instance, 0, sizeof(*instance));

    int result = config_load(&instance->config, path);

    if (result == 0)
        result = start_loaded(depth);
    if (result < 0 || depth != START_RUN) {
        bool is_alone = instance->config.is_alone;

        config_release(&instance->config);
        return result < 0 ? result : instance->is_client && !is_alone;
    }
    if (CPU_COUNT(cores) > 0)
        sched_setaffinity(0, sizeof(*cores), cores);
    instance_log_start(instance);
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
    if (descriptors_are_disowned())
        return (int)public_result(
            refuse(ENOTSUP, "this child of a fork could not join its parent's instance"));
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

int udpdk_start_daemon(const char *path)
{
    struct config *config = calloc(1, sizeof(*config));
    struct problem problem = {0};
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    path = config_path(path);

    int result = !path     ? -EINVAL
                 : !config ? refuse(ENOMEM, "out of memory")
                           : config_load(config, path);

    if (result == -EACCES)
        result = -EPERM; /* the former is for a daemon's refusal */
    if (result == 0)
        result = peers_check(config->same_host, &problem);
    if (result == 0 && !config->is_alone &&
        (result = find_owner(config, PURPOSE_HOLD, FIND_START, NULL, &problem)) >= 0)
        close(result);
    else if (problem.text[0] && result != -EACCES)
        config_report(config, &problem);
    if (config)
        config_release(config);
    free(config);
    pthread_setcancelstate(cancel_state, NULL);
    return (int)public_result(RTE_MIN(result, 0));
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
    if (holds_init_lock || !call_may_begin())
        return;

    int cancel_state = lock_init();

    if (running) {
        running = false;
        instance_stop();
        config_release(&the_instance.config);
    }
    unlock_init(cancel_state);
}

/* For an owner that exits without udpdk_cleanup(). Other threads may be in calls, so nothing stops.
 */
static __attribute__((destructor)) void at_exit(void)
{
    if (pthread_mutex_trylock(&init_lock) != 0)
        return;
    if (running && !the_instance.is_client) {
        engines_flush(the_instance.shared);
        eal_remove_files();
        runtime_release(&the_instance.runtime);
    }
    pthread_mutex_unlock(&init_lock);
}
