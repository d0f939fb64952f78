/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/instance.h"

#include "lib/client/join.h"
#include "lib/client/owner.h"
#include "lib/control/supervisor.h"
#include "lib/fd/descriptor.h"
#include "lib/host/host.h"
#include "lib/init/cores.h"
#include "lib/init/eal.h"
#include "lib/init/interfaces.h"
#include "lib/init/limits.h"
#include "lib/kernel/kernel.h"
#include "poller/base/heap.h"
#include "poller/base/membarrier.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/engine.h"
#include "poller/engine/policy.h"

#include <rte_errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FLUSH_STALL_MS = 1000,
    FLUSH_TIMEOUT_MS = 60000,
    FLUSH_POLL_US = 100,
    /* An instance has its name before it listens, and a killed one's poller holds on a moment. */
    NAME_TRIES = 1000,
    NAME_RETRY_US = 10000,
};

static int check_cores(const cpu_set_t *cores, const char *key, struct problem *problem)
{
    int core = cores_find_unusable(cores);

    if (core < 0)
        return 0;
    return PROBLEM(problem, EINVAL, key,
                   "this process cannot run on core %d; the machine has %ld, numbered "
                   "from 0: choose among them, or remove the line",
                   core, sysconf(_SC_NPROCESSORS_ONLN));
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

/* Or knocks at the instance that has it. */
static int claim_name(struct instance *instance, struct problem *problem)
{
    const char *given = instance->config.name;
    int result = -EEXIST;

    for (int attempt = 0; attempt < NAME_TRIES && result == -EEXIST; attempt++) {
        char made[NAME_SIZE];

        make_name(made, attempt);
        if (given[0] && attempt > 0)
            sleep_us(NAME_RETRY_US);
        result = runtime_claim(&instance->runtime, given[0] ? given : made);
        instance->is_client = result == -EEXIST && given[0] && join_knock(&instance->runtime);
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
    if (eal_is_a_clients())
        return PROBLEM(problem, ENOTSUP, NULL,
                       "this process has been a member of another instance, and DPDK cannot start "
                       "again; restart the program");
    return 0;
}

/* All that can be checked without the EAL, which takes time and cannot be started twice. */
static int prepare(struct instance *instance, struct plan *plan, struct problem *problem)
{
    struct config *config = &instance->config;
    int result = limits_check_descriptors(problem);

    if (result == 0)
        result = check_cores(&config->primary_cores, "lcores_primary", problem);
    if (result == 0)
        result = check_cores(&config->secondary_cores, "lcores_secondary", problem);
    if (result == 0)
        result = claim_name(instance, problem);
    eal_adopt_vdev(config);
    if (instance->is_client)
        return result;
    for (unsigned i = 0, port = 0; i < config->section_count && result == 0; i++)
        if (config->ports[i].port == port)
            result = device_prepare(&instance->devices[port++], i, &config->ports[i],
                                    instance->runtime.folder, problem);
    if (result == 0)
        result = plan_make(plan, config, instance->devices, eal_is_running(), problem);
    for (unsigned i = 0; i < config->port_count && result == 0; i++)
        result = limits_check_memlock(&instance->devices[i], &plan->pool, problem);
    return result;
}

/* Loops that spin divide the engines among them. One that sleeps has a single engine. */
static void place_poller(struct shared *shared, const struct config *config)
{
    unsigned given = 0;
    cpu_set_t cores;

    shared->poller_spins = CPU_COUNT(&config->secondary_cores) > 0;
    for (int core = 0; core < CPU_SETSIZE && given < shared->engine_count; core++) {
        if (!CPU_ISSET(core, &config->secondary_cores))
            continue;
        shared->loop_cores[given++] = core;
        /* On a core that the application has too, spinning would starve it. */
        shared->poller_spins &= !CPU_ISSET(core, &config->primary_cores);
    }
    shared->loop_count = shared->poller_spins ? given : shared->engine_count;
    for (unsigned loop = given; loop < shared->loop_count; loop++)
        shared->loop_cores[loop] = given > 0 ? shared->loop_cores[loop % given] : -1;
    shared->poller_is_confined =
        !shared->poller_spins &&
        (given > 0 || (sched_getaffinity(0, sizeof(cores), &cores) == 0 && CPU_COUNT(&cores) == 1));
}

/* On the node of the first port that has one, if there is room. */
static void make_memory(struct instance *instance, const struct plan *plan)
{
    int node = SOCKET_ID_ANY;

    for (unsigned i = 0; i < instance->config.port_count && node == SOCKET_ID_ANY; i++)
        node = device_node(&instance->devices[i]);
    for (;; node = SOCKET_ID_ANY) {
        log_forget_cause();
        heap_prefer(node);
        instance->pool = pool_create(&plan->pool);
        instance->shared =
            instance->pool ? shared_create(instance->pool, instance->config.queues) : NULL;
        if (instance->shared || node == SOCKET_ID_ANY)
            return;
        rte_mempool_free(instance->pool);
    }
}

static int make_shared_state(struct instance *instance, const struct plan *plan,
                             struct problem *problem)
{
    int result = doorbells_open(instance->config.queues);

    if (result < 0)
        return PROBLEM(problem, -result, NULL, "cannot make an eventfd (%s); raise ulimit -n",
                       strerror(-result));
    result = fence_heavy();
    if (result < 0)
        return PROBLEM(problem, -result, NULL, "membarrier() fails (%s); allow that system call",
                       strerror(-result));
    clock_calibrate();
    make_memory(instance, plan);
    if (!instance->pool && rte_errno == ENOPKG)
        return PROBLEM(problem, ENOPKG, NULL,
                       "DPDK lacks its lf_stack mempool driver; install librte-mempool-stack");
    if (!instance->shared)
        return PROBLEM(
            problem, ENOMEM, "hugepages",
            "DPDK cannot provide the buffers (%s); see that %zu MB of its memory is free%s",
            log_cause(rte_errno), plan->megabytes, limits_memory_hint());
    eal_hide_memory_from_exec(instance->shared);
    instance->shared->spin_us = instance->config.spin_us;
    place_poller(instance->shared, &instance->config);
    return 0;
}

static int open_spill_memory(struct shared *shared, struct problem *problem)
{
    int fd =
        descriptor_move_to_hiding(spill_memory_create(&shared->spill_memory, limits_ram_bytes()));

    if (fd < 0)
        return PROBLEM(problem, -fd, NULL,
                       "cannot make a file in memory (%s); allow memfd_create, or raise ulimit -n",
                       strerror(-fd));
    spill_memory_attach(fd);
    return 0;
}

static void close_spill_memory(void)
{
    descriptor_close_hidden(&(int){spill_memory_detach()});
}

static int open_ports(struct instance *instance, struct problem *problem)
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

/* Of a port's sections, the one with the lowest rate counts. */
static int start_policy(struct instance *instance, const struct plan *plan, struct problem *problem)
{
    const struct config *config = &instance->config;
    uint64_t rates[MAX_PORTS] = {0};

    for (const struct port_settings *each = config->ports;
         each < config->ports + config->section_count; each++)
        if (each->max_rate && (!rates[each->port] || each->max_rate < rates[each->port]))
            rates[each->port] = each->max_rate;
    if (policy_start(instance->shared, plan->poller_is_process, rates) == 0)
        return 0;
    return PROBLEM(problem, ENOMEM, NULL, "no memory is left for max_rate; reserve more hugepages");
}

static int start_poller(struct instance *instance, const struct plan *plan, struct problem *problem)
{
    struct poller *poller = &instance->poller;
    struct arguments *eal = plan->poller_is_process ? calloc(1, sizeof(*eal)) : NULL;
    int result = -ENOMEM;

    snprintf(poller->reason, sizeof(poller->reason), "%s", plan->reason);
    if (eal) {
        eal_arguments(eal, &instance->config, plan, instance->devices, instance->runtime.name,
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

int instance_check(struct instance *instance, struct problem *problem)
{
    instance->runtime.lock = -1;

    int result = prepare(instance, &(struct plan){0}, problem);

    if (instance->is_client)
        result = join_check(instance, problem);
    else if (result == 0)
        result = interfaces_check(&instance->config, instance->devices, problem);
    instance_stop(instance);
    return result;
}

int instance_start(struct instance *instance, struct problem *problem)
{
    struct plan plan;

    instance->runtime.lock = -1;
    cores_add_main_threads(); /* the thread that starts udpdk may be pinned to the busiest core */

    int result = prepare(instance, &plan, problem);

    if (instance->is_client)
        return join(instance, problem);
    instance_ops = &local_instance_ops;
    if (result == 0)
        result =
            eal_start(&instance->config, &plan, instance->devices, instance->runtime.name, problem);
    if (result == 0)
        result = make_shared_state(instance, &plan, problem);
    if (result == 0)
        result = open_spill_memory(instance->shared, problem);
    if (result == 0)
        result = open_ports(instance, problem);
    if (result == 0)
        result = host_start(instance->shared, instance->devices, problem);
    if (result == 0)
        result = start_policy(instance, &plan, problem);
    if (result == 0)
        result = start_poller(instance, &plan, problem);
    if (result == 0)
        result = supervisor_start(instance, problem);
    return result < 0 || instance->is_trial ? result : owner_start(instance, &plan, problem);
}

/* Only a try-lock: at exit, this very thread may have been interrupted while it held it. */
static bool has_sent_all(struct engine *engine, uint64_t now)
{
    if (!engine_try_lock(engine, now))
        return false;
    engine_step(engine, STEP_ONCE);

    bool is_done = !engine_has_backlog(engine) && engine->neighbours.held == 0;

    engine_unlock(engine);
    return is_done;
}

void instance_flush(struct instance *instance)
{
    const struct shared *shared = instance->shared;
    uint64_t start = clock_now();
    uint64_t progress_at = start;
    unsigned most_free = 0;

    if (instance->is_client)
        return; /* the owner sends what it leaves behind */
    for (uint64_t now = start; !load_relaxed(&shared->failed); now = clock_now()) {
        bool is_done = true;

        for (unsigned i = 0; i < shared->engine_count; i++)
            is_done &= has_sent_all(shared->engines[i], now);
        if (is_done)
            return;

        /* Not what has been sent: replies, or a thread that sends on, would count without end. */
        unsigned now_free = rte_mempool_avail_count(instance->pool);

        progress_at = now_free > most_free ? now : progress_at;
        most_free = RTE_MAX(now_free, most_free);
        if (!within_ms(now, progress_at, FLUSH_STALL_MS) ||
            !within_ms(now, start, FLUSH_TIMEOUT_MS)) {
            log_warning("ending with datagrams unsent, since their port or next hop takes none");
            return;
        }
        sleep_us(FLUSH_POLL_US);
    }
}

void instance_disown(struct instance *instance)
{
    close_spill_memory();
    if (instance->is_client) {
        join_disown();
        return;
    }
    owner_disown();
    supervisor_disown(instance);
    for (unsigned i = 0; i < instance->config.port_count; i++)
        if (instance->devices[i].driver->disown)
            instance->devices[i].driver->disown(&instance->devices[i]);
    if (instance->poller.kind == POLLER_PROCESS)
        close_fd(&instance->poller.lifeline);
    host_disown();
    close_fd(&instance->runtime.lock);
}

void instance_stop(struct instance *instance)
{
    if (instance->is_client) {
        join_end();
        close_spill_memory();
        doorbells_close();
        return;
    }
    owner_stop_serving();
    supervisor_stop(instance);
    ksock_monitor_stop();
    poller_stop(&instance->poller, instance->shared);
    host_stop();
    policy_stop();

    bool is_still_mapped = owner_stop();

    for (unsigned i = 0; i < MAX_PORTS; i++)
        device_close(&instance->devices[i]);
    if (!is_still_mapped) {
        shared_destroy(instance->shared);
        rte_mempool_free(instance->pool);
    }
    close_spill_memory();
    doorbells_close();
    eal_remove_files();
    runtime_release(&instance->runtime);
}
