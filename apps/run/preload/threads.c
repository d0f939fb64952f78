/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk's threads must not keep a process alive after its own threads have ended. A seccomp filter
 * can kill a thread without libc's knowledge, so an exit monitor thread reads the count from /proc.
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

/* Each thread of udpdk's counts itself, so under the lock the count is a lower bound. */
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
} exit_monitor;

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
    in_library = true;
    count(1);
    pthread_cleanup_push(uncount, NULL);
    result = thread.run(thread.argument);
    pthread_cleanup_pop(true);
    return result;
}

EXPORTED int pthread_create(pthread_t *newthread, const pthread_attr_t *attr,
                            void *(*start_routine)(void *), void *arg)
{
    if (!in_library)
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
    pread(exit_monitor.stat, stat, sizeof(stat) - 1, 0);

    /* The main thread stays in the kernel's count, as a zombie. */
    bool is_zombie = *field(stat, FIELD_STATE) == 'Z';
    bool has_ended = is_zombie && strtol(field(stat, FIELD_THREADS), NULL, 10) == thread_count + 1;

    if (is_zombie)
        exit_monitor.main_has_ended = true;
    pthread_mutex_unlock(&count_lock);
    return has_ended ? (int)strtol(field(stat, FIELD_EXIT_CODE), NULL, 10) : -1;
}

static _Noreturn void end_as(int status)
{
    in_library = false;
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
        if (await(&exit_monitor.has_job,
                  exit_monitor.main_has_ended ? WATCH_PERIOD_MS : MAIN_PERIOD_MS) &&
            exit_monitor.job) {
            atomic_exchange(&exit_monitor.job, NULL)();
            sem_post(&exit_monitor.has_done_it);
        }
    }
    end_as(status);
}

static void on_main_thread_exit(void *unused)
{
    (void)unused;
    exit_monitor.main_has_ended = true;
    if (exit_monitor_is_here())
        sem_post(&exit_monitor.has_job);
}

static __attribute__((constructor)) void mark_main_thread(void)
{
    pthread_key_t key;

    if (pthread_key_create(&key, on_main_thread_exit) == 0)
        pthread_setspecific(key, &exit_monitor);
}

void exit_monitor_start(void)
{
    pthread_attr_t attributes;
    sigset_t all;

    exit_monitor.stat = guard_track(open("/proc/self/stat", O_RDONLY | O_CLOEXEC));
    sem_init(&exit_monitor.has_job, 0, 0);
    sem_init(&exit_monitor.has_done_it, 0, 0);
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    if (pthread_create(&exit_monitor.thread, &attributes, watch, NULL) == 0)
        exit_monitor.process = getpid();
    pthread_attr_destroy(&attributes);
}

bool exit_monitor_is_here(void)
{
    return exit_monitor.process == getpid();
}

void exit_monitor_run(void (*job)(void))
{
    if (!exit_monitor_is_here())
        return;
    if (pthread_equal(exit_monitor.thread, pthread_self())) {
        job();
        return;
    }

    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    exit_monitor.job = job;
    sem_post(&exit_monitor.has_job);
    await(&exit_monitor.has_done_it, JOB_PATIENCE_MS);
    pthread_setcancelstate(cancel_state, NULL);
}
