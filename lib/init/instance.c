/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/base/thread.h"
#include "lib/client/failover.h"
#include "lib/client/join.h"
#include "lib/control/counters.h"
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"
#include "lib/init/eal.h"
#include "lib/init/limits.h"
#include "lib/init/steps.h"
#include "lib/kernel/kernel.h"
#include "lib/peer/peers.h"
#include "lib/socket/zc.h"

struct instance *instance;

static const struct step_ops *steps; /* of its role */
static const struct step_ops *next_step;

int attach_host(struct problem *problem)
{
    return kernel_attach_host(instance->shared) == 0
               ? 0
               : PROBLEM(problem, ENOMEM, NULL, "out of memory");
}

int open_for_calls(struct problem *problem)
{
    counters_set_instance(instance);
    zc_start();
    table_lock();
    sockets_start(&kernel_ops);
    calls_start(instance->shared);
    sets_start();

    int result = instance->is_client ? failover_start(&instance->config) : 0;

    if (result < 0)
        problem_describe(problem, NULL, "too few descriptors are free; raise ulimit -n");
    else if (instance->config.same_host[0] && !instance->service)
        result = peers_start(instance->config.same_host, problem);
    table_unlock();
    return result;
}

void close_for_calls(void)
{
    table_lock();
    sets_prepare_to_stop();
    calls_stop();
    sockets_stop();
    sets_stop();
    table_unlock();
    ksock_monitor_stop();
    peers_stop();
    zc_stop();
    callers_release_caches();
}

static int attach_to_owner(struct problem *problem)
{
    return join_attach(&instance->shared, problem);
}

static void leave_owner(void)
{
    numbered_doorbells_close();
    join_end(NULL);
    failover_stop();
    holder_become(HOLDER_OWNER);
}

static const struct step_ops client_steps[] = {
    {START_RUN, join_read_welcome, leave_owner, NULL},
    {START_RUN, attach_to_owner, NULL, NULL},
    {START_RUN, attach_host, kernel_detach_host, NULL},
    {START_RUN, open_for_calls, close_for_calls, NULL},
    {0},
};

struct attempt {
    int (*run)(struct problem *problem);
    struct problem *problem;
    int result;
};

static void *run_attempt(void *argument)
{
    struct attempt *attempt = argument;

    attempt->result = attempt->run(attempt->problem);
    return NULL;
}

int run_on_new_thread(int (*run)(struct problem *problem), struct problem *problem)
{
    struct attempt attempt = {run, problem, 0};
    pthread_t thread;
    int result = thread_start(&thread, run_attempt, &attempt);

    if (result < 0)
        return PROBLEM(problem, -result, NULL, "cannot start a thread (%s); raise ulimit -u%s",
                       strerror(-result), limits_memory_hint());
    pthread_join(thread, NULL);
    return attempt.result;
}

static int run_steps(struct problem *problem)
{
    int result = 0;

    for (; next_step->start && result == 0; next_step++)
        if (next_step->depth <= instance->depth)
            result = next_step->start(problem);
    return result;
}

static int run_owners_steps(struct problem *problem)
{
    cores_add_main_threads(); /* the thread that starts udpdk may be pinned to the busiest core */
    return run_steps(problem);
}

int instance_start(struct instance *started, enum start_depth depth, struct problem *problem)
{
    instance = started;
    instance->depth = depth;
    instance->runtime.lock = -1;
    for (unsigned i = 0; i < instance->config.section_count; i++)
        instance->config.ports[i].is_trial = depth == START_TRIAL;
    eal_adopt_vdev(&instance->config);

    bool is_alone = instance->config.is_alone && !instance->service;
    int result = limits_check_cores(&instance->config, problem)
                     ?: instance->service ? 0
                                          : peers_check(instance->config.same_host, problem);

    instance->is_client = is_alone;
    if (result == 0 && !is_alone)
        result = choose_role(problem);
    next_step = steps = is_alone ? alone_steps : instance->is_client ? client_steps : owner_steps;
    /* The EAL pins the thread that starts it, and makes it an lcore. A client starts no thread. */
    if (result == 0)
        result =
            instance->is_client ? run_steps(problem) : run_on_new_thread(run_owners_steps, problem);
    if (result < 0 || depth != START_RUN)
        instance_stop();
    return result;
}

/* "; port0: native-xdp, copy", for each port that has modes. */
static const char *describe_modes(const struct instance *started, char *text, size_t size)
{
    char names[PORT_MODES_TEXT_SIZE];

    text[0] = '\0';
    for (unsigned i = 0; i < started->shared->port_count; i++)
        if (started->shared->ports[i].modes)
            snprintf(text + strlen(text), size - strlen(text), "; port%u: %s",
                     started->devices[i].index,
                     port_modes_text(started->shared->ports[i].modes, names));
    return text;
}

void instance_log_start(const struct instance *started)
{
    char modes[MAX_PORTS * PORT_MODES_TEXT_SIZE];

    if (steps == alone_steps)
        log_notice("no port: the kernel carries all but what goes to the peers in %s",
                   started->config.same_host);
    else if (started->is_client)
        log_notice("%s: joined the instance as a client", started->runtime.name);
    else
        log_notice("%s: the poller is a %s: %s%s", started->runtime.name,
                   started->poller.kind == POLLER_PROCESS
                       ? started->poller.eal ? "secondary process" : "process"
                       : "thread",
                   started->poller.reason, describe_modes(started, modes, sizeof(modes)));
}

void instance_stop(void)
{
    while (next_step > steps)
        if ((--next_step)->stop && next_step->depth <= instance->depth)
            next_step->stop();
    runtime_release(&instance->runtime);
}

void instance_disown(void)
{
    if (steps == alone_steps)
        return;
    for (const struct step_ops *step = steps; step < next_step; step++)
        if (step->disown)
            step->disown();
    close_fd(&instance->runtime.lock);
    instance->is_client = true;
    steps = client_steps;
    next_step = &client_steps[RTE_DIM(client_steps) - 1];
}
