/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/trial.h"

#include "lib/init/eal.h"
#include "lib/init/limits.h"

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
};

static _Noreturn void run_in_child(struct instance *instance, struct outcome *outcome)
{
    /* What the application has buffered is its own to write, and so are the warnings. */
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    udpdk_log_to(NULL, NULL);
    if (udpdk_log_level(-1) < UDPDK_LOG_DEBUG)
        udpdk_log_level(UDPDK_LOG_OFF);
    outcome->result = instance_start(instance, START_TRIAL, &outcome->problem);
    outcome->is_client = instance->is_client;
    outcome->is_known = true;
    _exit(0);
}

static int await_outcome(pid_t child, const struct outcome *outcome, struct problem *problem)
{
    int status = 0;

    /* If the application reaps all children itself, this fails once the child has ended. */
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!outcome->is_known)
        return PROBLEM(problem, EIO, NULL,
                       "a trial start has died (%s); see that it has enough memory%s",
                       WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "DPDK ended it",
                       limits_memory_hint());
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
