/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk's threads must not keep alive a process whose own have all ended. A seccomp filter ends a
 * thread without a word to libc, so a watcher asks the kernel.
 */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* While the main thread lives, the process cannot have ended, and a rare check will do. */
enum { WATCH_PERIOD_MS = 100, MAIN_PERIOD_MS = 1000, JOB_PATIENCE_MS = 1000 };
enum { FIELD_STATE = 3, FIELD_THREADS = 20, FIELD_EXIT_CODE = 52 }; /* of proc_pid_stat(5) */

/* A thread counts itself, so while the lock is held at least so many are udpdk's. */
static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static int thread_count;

static struct {
    _Atomic pid_t process;
    pthread_t thread;
    _Atomic bool main_has_ended;
    int stat; /* kept open, since the program may change its root */
    void (*_Atomic job)(void);
    sem_t has_job;
    sem_t has_done_it;
} watcher;

struct new_thread {
    void *(*run)(void *);
    void *argument;
};

static void count(int change)
{
    pthread_mutex_lock(&count_lock);
    thread_count += change;
    pthread_mutex_unlock(&count_lock);
}

static void uncount(void *unused)
{
    (void)unused;
    count(-1);
}

static void *run_for_library(void *pointer)
{
    struct new_thread thread = *(struct new_thread *)pointer;
    void *result;

    free(pointer);
    works_for_library = true;
    count(1);
    pthread_cleanup_push(uncount, NULL);
    result = thread.run(thread.argument);
    pthread_cleanup_pop(true);
    return result;
}

STANDS_IN int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                             void *(*start_routine)(void *), void *arg)
{
    if (!works_for_library)
        return LIBC(pthread_create)(newthread, attr, start_routine, arg);

    struct new_thread *thread = malloc(sizeof(*thread));

    if (!thread)
        return EAGAIN;
    *thread = (struct new_thread){start_routine, arg};

    int error = LIBC(pthread_create)(newthread, attr, run_for_library, thread);

    if (error)
        free(thread);
    return error;
}

static const char *field(const char *stat, int number)
{
    const char *at = strrchr(stat, ')');

    for (int i = FIELD_STATE; at && i <= number; i++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

/* The main thread's wait status if only udpdk's threads are left, else -1. */
static int programs_end(void)
{
    char stat[2048] = "";

    pthread_mutex_lock(&count_lock);
    pread(watcher.stat, stat, sizeof(stat) - 1, 0);

    /* The main thread stays in the kernel's count, as a zombie. */
    bool is_zombie = *field(stat, FIELD_STATE) == 'Z';
    bool has_ended = is_zombie && strtol(field(stat, FIELD_THREADS), NULL, 10) == thread_count + 1;

    if (is_zombie)
        watcher.main_has_ended = true;
    pthread_mutex_unlock(&count_lock);
    return has_ended ? (int)strtol(field(stat, FIELD_EXIT_CODE), NULL, 10) : -1;
}

static _Noreturn void end_as(int status)
{
    works_for_library = false;
    if (WIFSIGNALED(status)) {
        sigset_t one;

        sigemptyset(&one);
        sigaddset(&one, WTERMSIG(status));
        signal(WTERMSIG(status), SIG_DFL);
        pthread_sigmask(SIG_UNBLOCK, &one, NULL);
        raise(WTERMSIG(status));
    }
    exit(WEXITSTATUS(status));
}

static bool await(sem_t *semaphore, long ms)
{
    struct timespec deadline;
    int result;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += ms * NS_PER_MS;
    deadline.tv_sec += deadline.tv_nsec / NS_PER_S;
    deadline.tv_nsec %= NS_PER_S;
    while ((result = sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline)) < 0 && errno == EINTR)
        continue;
    return result == 0;
}

static void *watch(void *unused)
{
    int status;

    (void)unused;
    pthread_setname_np(pthread_self(), "udpdk-watch");
    while ((status = programs_end()) < 0) {
        if (await(&watcher.has_job, watcher.main_has_ended ? WATCH_PERIOD_MS : MAIN_PERIOD_MS) &&
            watcher.job) {
            atomic_exchange(&watcher.job, NULL)();
            sem_post(&watcher.has_done_it);
        }
    }
    end_as(status);
}

static void on_main_thread_exit(void *unused)
{
    (void)unused;
    watcher.main_has_ended = true;
    if (watcher_is_here())
        sem_post(&watcher.has_job);
}

static __attribute__((constructor)) void mark_main_thread(void)
{
    pthread_key_t key;

    if (pthread_key_create(&key, on_main_thread_exit) == 0)
        pthread_setspecific(key, &watcher);
}

void watcher_start(void)
{
    pthread_attr_t attributes;
    sigset_t all;

    watcher.stat = guard_note(open("/proc/self/stat", O_RDONLY | O_CLOEXEC));
    sem_init(&watcher.has_job, 0, 0);
    sem_init(&watcher.has_done_it, 0, 0);
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    if (pthread_create(&watcher.thread, &attributes, watch, NULL) == 0)
        watcher.process = getpid();
    pthread_attr_destroy(&attributes);
}

bool watcher_is_here(void)
{
    return watcher.process == getpid();
}

void watcher_do(void (*job)(void))
{
    if (!watcher_is_here())
        return;
    if (pthread_equal(watcher.thread, pthread_self())) {
        job();
        return;
    }

    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    watcher.job = job;
    sem_post(&watcher.has_job);
    await(&watcher.has_done_it, JOB_PATIENCE_MS);
    pthread_setcancelstate(cancel_state, NULL);
}
