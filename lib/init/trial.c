/* SPDX-License-Identifier: BSD-3-Clause */
/* A start that is undone at once. */
#include "lib/init/eal.h"
#include "lib/init/instance.h"
#include "lib/init/limits.h"
#include "poller/base/dpdk_log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* From the child, in which the problem's key has the same address. */
struct outcome {
    bool is_known;
    bool is_client;
    int result;
    struct problem problem;
    char last_words[256]; /* DPDK's, if it has ended the child */
};

static _Noreturn void run_in_child(struct instance *instance, struct outcome *outcome)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    /* What the application has buffered is its own to write, and a panic prints a backtrace. */
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    log_only_last_words(outcome->last_words, sizeof(outcome->last_words));
    outcome->result = instance_start(instance, START_TRIAL, &outcome->problem);
    outcome->is_client = instance->is_client;
    outcome->is_known = true;
    _exit(0);
}

static int explain_death(int status, const char *last_words, struct problem *problem)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const char *cause = signal ? strsignal(signal) : "it has exited";

    runtime_sweep();
    /* The OOM killer, and a hugepage or a file that could not be had. */
    if (signal == SIGKILL || signal == SIGBUS)
        return PROBLEM(problem, EIO, NULL,
                       "a trial start has died (%s); see that it has enough memory%s", cause,
                       limits_memory_hint());
    return PROBLEM(problem, EIO, NULL,
                   "a trial start has died (%s%s%s); start the program with UDPDK_LOG=debug to see "
                   "DPDK's log%s",
                   cause, last_words[0] ? ":" : "", last_words, limits_memory_hint());
}

static int await_outcome(pid_t child, const struct outcome *outcome, struct problem *problem)
{
    int status = 0;

    /* If the application reaps all children itself, this fails once the child has ended. */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!outcome->is_known)
        return explain_death(status, outcome->last_words, problem);
    *problem = outcome->problem;
    return outcome->result;
}

/* A process can start the EAL only once. And once it has, a child would share its heap. */
int trial_run(struct instance *instance, struct problem *problem)
{
    if (eal_is_running())
        return instance_start(instance, START_TRIAL, problem);

    struct outcome *outcome =
        mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = outcome == MAP_FAILED ? -1 : fork();

    if (child == 0)
        run_in_child(instance, outcome);

    int result = child > 0
                     ? await_outcome(child, outcome, problem)
                     : PROBLEM(problem, errno, NULL, "cannot start a process (%s); raise ulimit -u",
                               strerror(errno));

    if (result == 0)
        instance->is_client = outcome->is_client;
    if (outcome != MAP_FAILED)
        munmap(outcome, sizeof(*outcome));
    return result;
}
