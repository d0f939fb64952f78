/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps of an owner's start. The table at the end has their order. */
#include "lib/base/poller_request.h"
#include "lib/control/capture.h"
#include "lib/control/server.h"
#include "lib/control/supervisor.h"
#include "lib/fd/doorbells.h"
#include "lib/host/follow.h"
#include "lib/host/host_policy.h"
#include "lib/init/eal.h"
#include "lib/init/interfaces.h"
#include "lib/init/limits.h"
#include "lib/init/privilege.h"
#include "lib/init/steps.h"
#include "lib/kernel/explain.h"
#include "lib/owner/admission.h"
#include "lib/owner/server.h"
#include "lib/qos/files.h"
#include "lib/qos/saved.h"
#include "lib/socket/released.h"
#include "poller/base/annex.h"
#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/base/heap.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/policy.h"

#include <stdlib.h>

static struct plan plan;

static int load_dpdk(struct problem *problem)
{
    const char *fault = dpdk_load();

    return fault ? PROBLEM(problem, ELIBACC, NULL, "cannot load DPDK (%s); install udpdk again",
                           fault)
                 : 0;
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

/* All that can be checked without the EAL, which takes time and cannot be started twice. */
static int prepare_devices(struct problem *problem)
{
    struct config *config = &instance->config;
    int result = config_require_devices(config, problem);

    for (unsigned i = 0, port = 0; i < config->section_count && result == 0; i++)
        if (config->ports[i].port == port)
            result = device_prepare(&instance->devices[port++], i, &config->ports[i],
                                    instance->runtime.folder, problem);
    if (result == 0)
        result = plan_make(&plan, config, instance->devices, eal_is_running(), problem);
    for (unsigned i = 0; i < config->port_count && result == 0; i++)
        result = limits_check_memlock(&instance->devices[i], &plan.pool, problem);
    /* A deeper start finds these faults when it builds the interfaces. */
    if (result == 0 && instance->depth == START_CHECK)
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
        dpdk.rte_mempool_free(instance->pool);
    }
}

static int make_shared_state(struct problem *problem)
{
    clock_calibrate();
    make_memory();
    if (!instance->shared)
        return PROBLEM(
            problem, ENOMEM, "hugepages",
            "DPDK cannot provide the buffers (%s); see that %zu MB of its memory is free%s",
            log_cause(*dpdk.error()), plan.megabytes, limits_memory_hint());
    instance_ops = &local_instance_ops;
    if (plan.has_only_kernel_ports)
        annex_open(eal_annex_address(&instance->config, instance->devices));
    if (instance->service)
        engine_set_apart();
    eal_hide_memory_from_exec(instance->shared);
    instance->shared->spin_us = instance->config.spin_us;
    plan_place_poller(instance->shared, &instance->config);
    return 0;
}

static void free_shared_state(void)
{
    released_clear();
    unsigned clients = owner_forget_clients();

    heap_end_export();
    annex_close();
    if (clients > 0 || (instance->shared && atomic_load(&instance->shared->is_pool_kept)))
        return; /* they may yet touch it */
    shared_destroy(instance->shared);
    dpdk.rte_mempool_free(instance->pool);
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
        shared->ports[i].number = (uint8_t)i;

        int result = device_open(&instance->devices[i], instance->pool, &shared->ports[i],
                                 &links[i], problem);

        if (result < 0)
            return result;
    }
    shared->port_count = instance->config.port_count;
    instance->free_at_start = pool_free_count(instance->pool);
    return interfaces_build(shared, &instance->config, instance->devices, links, problem);
}

static int start_host(struct problem *problem)
{
    host_policy_on_change(explain_all);
    return host_start(instance->shared, instance->devices, instance->service != NULL, problem);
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
    /* The rules must lie in shared memory if the engines may run in another process. */
    if (policy_start(instance->shared,
                     plan.poller_is_process || (instance->service && plan.has_only_kernel_ports),
                     rates) == 0)
        return 0;
    return PROBLEM(problem, ENOMEM, NULL, "no memory is left for max_rate; reserve more hugepages");
}

static int load_policy_files(struct problem *problem)
{
    static struct policy_files files;

    if (instance->config.policy.count == 0 ||
        (instance->service && policy_is_saved(instance->service->saved_policy)))
        return 0;

    int result = policy_files_open(&files, &instance->config, problem);

    if (result == 0)
        result = policy_files_apply(&files, problem);
    policy_files_close(&files);
    return RTE_MIN(result, 0);
}

static int open_control(struct problem *problem)
{
    int result = instance->control = control_listen(instance->runtime.folder);

    return result >= 0
               ? 0
               : PROBLEM(problem, -result, NULL,
                         "cannot listen for udpdk-ctl (%s); check ulimit -a", strerror(-result));
}

static void close_control(void)
{
    close_fd(&instance->control);
}

static int open_admission(struct problem *problem)
{
    return admission_open(&instance->config, &instance->runtime, instance->service,
                          instance->shared->build, problem);
}

static int drop_privileges(struct problem *problem)
{
    enum { SOCKETS_BYTES = 40 << 20 };

    if (!instance->service)
        return 0;
    /* A NIC's heap may need privileges to grow. Once exported, it never shrinks. */
    for (unsigned i = 0; i < instance->config.port_count; i++) {
        if (instance->devices[i].uses_pci) {
            void *reserve = heap_alloc(SOCKETS_BYTES);

            heap_export(&(struct memory_map){0}, (int[MAX_MEMORY_REGIONS]){0});
            heap_free(reserve);
        }
    }
    return privilege_drop(instance->service, &instance->runtime, problem);
}

/* What an unprivileged instance has written, only an unprivileged one reads. */
static int restore_policy(struct problem *problem)
{
    (void)problem;
    if (instance->service && policy_is_saved(instance->service->saved_policy))
        policy_restore(instance->service->saved_policy);
    else if (instance->service)
        policy_save(instance->service->saved_policy); /* the files may be wrong by the next start */
    return 0;
}

static void save_policy(void)
{
    if (instance->service)
        policy_save(instance->service->saved_policy);
}

static int start_poller(struct problem *problem)
{
    struct poller *poller = &instance->poller;
    struct arguments *eal = plan_has_secondary(&plan) ? calloc(1, sizeof(*eal)) : NULL;
    int result = -ENOMEM;

    snprintf(poller->reason, sizeof(poller->reason), "%s", plan.reason);
    if (eal)
        eal_arguments(eal, &instance->config, &plan, instance->devices, instance->runtime.name,
                      true);
    if (eal || (plan.poller_is_process && plan.has_only_kernel_ports))
        result = poller_start_process(poller, instance->shared, &instance->runtime, eal);
    if (result == 0)
        return 0;
    free(eal);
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
    poller_request_disown();
}

static int start_supervisor(struct problem *problem)
{
    return supervisor_start(instance, problem);
}

static void stop_supervisor(void)
{
    supervisor_stop(instance);
}

static int admit_clients(struct problem *problem)
{
    return owner_start(instance->shared, instance->service != NULL, problem);
}

static void stop_calls(void)
{
    close_for_calls();
    released_clear();
    engines_flush(instance->shared);
}

const struct step_ops owner_steps[] = {
    {START_CHECK, limits_check_descriptors, NULL, NULL},
    {START_CHECK, load_dpdk, NULL, NULL},
    {START_CHECK, prepare_devices, close_devices, disown_devices},
    {START_TRIAL, start_eal, eal_remove_files, NULL},
    {START_TRIAL, open_doorbells, close_doorbells, NULL},
    {START_TRIAL, make_shared_state, free_shared_state, NULL},
    {START_TRIAL, open_spill_memory, close_spill_memory, NULL},
    {START_TRIAL, open_ports, close_devices, NULL},
    {START_TRIAL, start_host, host_stop, host_disown},
    {START_TRIAL, attach_host, kernel_detach_host, NULL},
    {START_TRIAL, start_policy, policy_stop, NULL},
    {START_TRIAL, load_policy_files, NULL, NULL},
    {START_TRIAL, open_control, close_control, close_control},
    {START_RUN, open_admission, admission_close, admission_close},
    {START_RUN, drop_privileges, NULL, NULL},
    {START_RUN, restore_policy, save_policy, NULL},
    {START_TRIAL, start_poller, stop_poller, disown_poller},
    {START_TRIAL, start_supervisor, stop_supervisor, capture_disown},
    {START_RUN, open_for_calls, stop_calls, NULL},
    {START_RUN, admit_clients, owner_stop_serving, owner_disown},
    {0},
};
