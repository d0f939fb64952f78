/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/instance.h"

#include "lib/client/join.h"
#include "lib/client/owner.h"
#include "lib/control/counters.h"
#include "lib/control/supervisor.h"
#include "lib/event/set.h"
#include "lib/fd/doorbells.h"
#include "lib/host/host.h"
#include "lib/init/eal.h"
#include "lib/init/interfaces.h"
#include "lib/init/limits.h"
#include "lib/kernel/kernel.h"
#include "lib/socket/zc.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"
#include "poller/engine/policy.h"

#include <rte_errno.h>
#include <stdlib.h>
#include <unistd.h>

/* An instance has its name before it listens, and a killed one's poller holds on a moment. */
enum { NAME_TRIES = 1000, NAME_RETRY_US = 10000 };

static struct instance *instance;
static struct plan plan;
static enum start_depth start_depth;
static size_t steps_begun;

static int check_process(struct problem *problem)
{
    return limits_check_process(&instance->config, problem);
}

/* PROGRAM-PID, and a number more if that is taken in another PID namespace. */
static void make_name(char name[NAME_SIZE], int attempt)
{
    int length = snprintf(name, NAME_SIZE, "%.16s-%d", program_invocation_short_name, getpid());

    for (int i = 0; i < length; i++)
        if (!runtime_name_allows(name[i]) || (i == 0 && name[i] == '.'))
            name[i] = '_';
    if (attempt > 0)
        snprintf(name + length, (size_t)(NAME_SIZE - length), ".%d", attempt);
}

/* If a running instance has the name, this process connects to it and becomes its client. */
static int claim_name(struct problem *problem)
{
    const char *given = instance->config.name;
    int result = -EEXIST;

    for (int attempt = 0; attempt < NAME_TRIES && result == -EEXIST; attempt++) {
        char made[NAME_SIZE];

        make_name(made, attempt);
        if (given[0] && attempt > 0)
            sleep_us(NAME_RETRY_US);
        result = runtime_claim(&instance->runtime, given[0] ? given : made);
        instance->is_client =
            result == -EEXIST && given[0] && join_connect(&instance->runtime) == 0;
        if (instance->is_client)
            return 0;
    }
    if (result == -EEXIST)
        return PROBLEM(problem, EEXIST, "name",
                       "a running instance has this name; stop it, or choose another");
    if (result < 0)
        return PROBLEM(problem, -result, NULL,
                       "cannot make %s (%s); set XDG_RUNTIME_DIR to a folder of this user's",
                       instance->runtime.folder, strerror(-result));
    if (eal_is_secondary())
        return PROBLEM(problem, ENOTSUP, NULL,
                       "this process has been a member of another instance, and DPDK cannot start "
                       "again; restart the program");
    return 0;
}

static void release_name(void)
{
    runtime_release(&instance->runtime);
}

static void disown_name(void)
{
    close_fd(&instance->runtime.lock);
}

static void close_spill_memory(void)
{
    descriptor_close_hidden(&(int){spill_memory_detach()});
}

static void close_doorbells(void)
{
    numbered_doorbells_close();
    doorbells_close();
}

/* ---- A client's steps ---- */

static int read_welcome(struct problem *problem)
{
    return join_read_welcome(&instance->config, eal_is_running(), problem);
}

static void leave_owner(void)
{
    join_end();
    close_spill_memory();
    close_doorbells();
}

static void disown_connection(void)
{
    join_disown();
    close_spill_memory();
}

static int attach_to_owner(struct problem *problem)
{
    int result = eal_start_secondary(&instance->config, instance->runtime.name, problem);

    if (result == 0 && (result = join_attach(&instance->shared, problem)) == 0)
        eal_hide_memory_from_exec(instance->shared);
    return result;
}

/* ---- An owner's steps ---- */

/* All that can be checked without the EAL, which takes time and cannot be started twice. */
static int prepare_devices(struct problem *problem)
{
    struct config *config = &instance->config;
    int result = 0;

    for (unsigned i = 0, port = 0; i < config->section_count && result == 0; i++)
        if (config->ports[i].port == port)
            result = device_prepare(&instance->devices[port++], i, &config->ports[i],
                                    instance->runtime.folder, problem);
    if (result == 0)
        result = plan_make(&plan, config, instance->devices, eal_is_running(), problem);
    for (unsigned i = 0; i < config->port_count && result == 0; i++)
        result = limits_check_memlock(&instance->devices[i], &plan.pool, problem);
    /* A deeper start finds these faults when it builds the interfaces. */
    if (result == 0 && start_depth == START_CHECK)
        result = interfaces_check(config, instance->devices, problem);
    return result;
}

/* Closing a device twice does no harm. */
static void close_devices(void)
{
    for (unsigned i = 0; i < MAX_PORTS; i++)
        device_close(&instance->devices[i]);
}

static void disown_devices(void)
{
    for (unsigned i = 0; i < instance->config.port_count; i++)
        if (instance->devices[i].driver->disown)
            instance->devices[i].driver->disown(&instance->devices[i]);
}

static int start_eal(struct problem *problem)
{
    return eal_start(&instance->config, &plan, instance->devices, instance->runtime.name, problem);
}

static int open_doorbells(struct problem *problem)
{
    int result = doorbells_open(instance->config.queues);

    return result == 0 ? 0
                       : PROBLEM(problem, -result, NULL,
                                 "cannot make an eventfd (%s); raise ulimit -n", strerror(-result));
}

/* On the node of the first port that has one, if there is room. */
static void make_memory(void)
{
    int node = SOCKET_ID_ANY;

    for (unsigned i = 0; i < instance->config.port_count && node == SOCKET_ID_ANY; i++)
        node = device_node(&instance->devices[i]);
    for (;; node = SOCKET_ID_ANY) {
        log_forget_cause();
        heap_prefer(node);
        instance->pool = pool_create(&plan.pool);
        instance->shared =
            instance->pool ? shared_create(instance->pool, instance->config.queues) : NULL;
        if (instance->shared || node == SOCKET_ID_ANY)
            return;
        rte_mempool_free(instance->pool);
    }
}

static int make_shared_state(struct problem *problem)
{
    clock_calibrate();
    make_memory();
    if (!instance->pool && rte_errno == ENOPKG)
        return PROBLEM(problem, ENOPKG, NULL,
                       "DPDK lacks its lf_stack mempool driver; install librte-mempool-stack");
    if (!instance->shared)
        return PROBLEM(
            problem, ENOMEM, "hugepages",
            "DPDK cannot provide the buffers (%s); see that %zu MB of its memory is free%s",
            log_cause(rte_errno), plan.megabytes, limits_memory_hint());
    instance_ops = &local_instance_ops;
    eal_hide_memory_from_exec(instance->shared);
    instance->shared->spin_us = instance->config.spin_us;
    plan_place_poller(instance->shared, &instance->config);
    return 0;
}

static void free_shared_state(void)
{
    if (owner_dismiss_clients() > 0)
        return; /* they may yet touch it */
    shared_destroy(instance->shared);
    rte_mempool_free(instance->pool);
}

static int open_spill_memory(struct problem *problem)
{
    int fd = spill_memory_create(&instance->shared->spill_memory, limits_ram_bytes());

    if (fd >= 0)
        fd = descriptor_move_to_hiding(fd);
    if (fd < 0)
        return PROBLEM(problem, -fd, NULL,
                       "cannot make a file in memory (%s); allow memfd_create, or raise ulimit -n",
                       strerror(-fd));
    spill_memory_attach(fd);
    return 0;
}

static int open_ports(struct problem *problem)
{
    struct shared *shared = instance->shared;
    struct interface links[MAX_PORTS];

    for (unsigned i = 0; i < instance->config.port_count; i++) {
        int result = device_open(&instance->devices[i], instance->pool, &shared->ports[i],
                                 &links[i], problem);

        if (result < 0)
            return result;
    }
    shared->port_count = instance->config.port_count;
    instance->free_at_start = rte_mempool_avail_count(instance->pool);
    return interfaces_build(shared, &instance->config, instance->devices, links, problem);
}

static int start_host(struct problem *problem)
{
    return host_start(instance->shared, instance->devices, problem);
}

/* Of a port's sections, the one with the lowest rate counts. */
static int start_policy(struct problem *problem)
{
    const struct config *config = &instance->config;
    uint64_t rates[MAX_PORTS] = {0};

    for (const struct port_settings *each = config->ports;
         each < config->ports + config->section_count; each++)
        if (each->max_rate && (!rates[each->port] || each->max_rate < rates[each->port]))
            rates[each->port] = each->max_rate;
    if (policy_start(instance->shared, plan.poller_is_process, rates) == 0)
        return 0;
    return PROBLEM(problem, ENOMEM, NULL, "no memory is left for max_rate; reserve more hugepages");
}

static int start_poller(struct problem *problem)
{
    struct poller *poller = &instance->poller;
    struct arguments *eal = plan.poller_is_process ? calloc(1, sizeof(*eal)) : NULL;
    int result = -ENOMEM;

    snprintf(poller->reason, sizeof(poller->reason), "%s", plan.reason);
    if (eal) {
        eal_arguments(eal, &instance->config, &plan, instance->devices, instance->runtime.name,
                      true);
        result = poller_start_process(poller, instance->shared, &instance->runtime, eal);
        free(eal);
    }
    if (result == 0)
        return 0;
    if (instance->config.mode == MODE_PROCESS)
        return PROBLEM(problem, -result, "mode", "%s; set mode = auto", poller->reason);

    result = poller_start_thread(poller, instance->shared);
    if (result < 0)
        return PROBLEM(problem, -result, NULL, "cannot start a thread (%s); raise ulimit -u%s",
                       strerror(-result), limits_memory_hint());
    return 0;
}

static void stop_poller(void)
{
    poller_stop(&instance->poller, instance->shared);
}

static void disown_poller(void)
{
    if (instance->poller.kind == POLLER_PROCESS)
        close_fd(&instance->poller.lifeline);
}

static int start_supervisor(struct problem *problem)
{
    return supervisor_start(instance, problem);
}

static void stop_supervisor(void)
{
    supervisor_stop(instance);
}

static void disown_supervisor(void)
{
    supervisor_disown(instance);
}

static int admit_clients(struct problem *problem)
{
    size_t spare_heap = (plan.megabytes << 20) - pool_bytes(&plan.pool, true);

    return owner_start(&instance->config, &instance->runtime, instance->shared, spare_heap,
                       plan.poller_is_process ? NULL : plan.reason, problem);
}

/* ---- The application's calls, and the order of it all ---- */

static int open_for_calls(struct problem *problem)
{
    (void)problem;
    counters_set_instance(instance);
    zc_start();
    table_lock();
    sockets_start(instance->is_client ? &standalone_ops : &kernel_ops);
    calls_start(instance->shared);
    sets_start();
    table_unlock();
    return 0;
}

static void close_for_calls(void)
{
    table_lock();
    sets_prepare_to_stop();
    calls_stop();
    sockets_stop();
    sets_stop();
    table_unlock();
    ksock_monitor_stop();
    zc_stop();
    callers_release_caches();
    instance_flush(instance);
}

enum role { OWNER = 1 << 0, CLIENT = 1 << 1, BOTH = OWNER | CLIENT };

/*
 * A start goes down this table, and a stop goes back up from the last step that was begun. So
 * `stop` must cope with a `start` that has failed. `disown` runs in the child of a fork.
 */
static const struct step_ops {
    enum role roles;
    enum start_depth depth;
    int (*start)(struct problem *problem);
    void (*stop)(void);
    void (*disown)(void);
} steps[] = {
    {BOTH, START_CHECK, check_process, NULL, NULL},
    {BOTH, START_CHECK, claim_name, release_name, disown_name},

    {CLIENT, START_CHECK, read_welcome, leave_owner, disown_connection},
    {CLIENT, START_TRIAL, attach_to_owner, NULL, NULL},

    {OWNER, START_CHECK, prepare_devices, close_devices, disown_devices},
    {OWNER, START_TRIAL, start_eal, eal_remove_files, NULL},
    {OWNER, START_TRIAL, open_doorbells, close_doorbells, NULL},
    {OWNER, START_TRIAL, make_shared_state, free_shared_state, NULL},
    {OWNER, START_TRIAL, open_spill_memory, close_spill_memory, close_spill_memory},
    {OWNER, START_TRIAL, open_ports, close_devices, NULL},
    {OWNER, START_TRIAL, start_host, host_stop, host_disown},
    {OWNER, START_TRIAL, start_policy, policy_stop, NULL},
    {OWNER, START_TRIAL, start_poller, stop_poller, disown_poller},
    {OWNER, START_TRIAL, start_supervisor, stop_supervisor, disown_supervisor},

    {BOTH, START_RUN, open_for_calls, close_for_calls, NULL},
    {OWNER, START_RUN, admit_clients, owner_stop_serving, owner_disown},
};

static bool applies(const struct step_ops *step)
{
    return (step->roles & (instance->is_client ? CLIENT : OWNER)) && step->depth <= start_depth;
}

int instance_start(struct instance *started, enum start_depth depth, struct problem *problem)
{
    int result = 0;

    instance = started;
    start_depth = depth;
    instance->runtime.lock = -1;
    instance->is_trial = depth == START_TRIAL;
    for (unsigned i = 0; i < instance->config.section_count; i++)
        instance->config.ports[i].is_trial = instance->is_trial;
    eal_adopt_vdev(&instance->config);
    cores_add_main_threads(); /* the thread that starts udpdk may be pinned to the busiest core */
    for (steps_begun = 0; steps_begun < RTE_DIM(steps) && result == 0; steps_begun++)
        if (applies(&steps[steps_begun]))
            result = steps[steps_begun].start(problem);
    if (result < 0 || depth != START_RUN)
        instance_stop();
    return result;
}

void instance_stop(void)
{
    while (steps_begun > 0) {
        const struct step_ops *step = &steps[--steps_begun];

        if (step->stop && applies(step))
            step->stop();
    }
}

void instance_disown(void)
{
    for (const struct step_ops *step = steps; step < steps + steps_begun; step++)
        if (step->disown && applies(step))
            step->disown();
}
