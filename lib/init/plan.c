/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/plan.h"

#include <rte_ether.h>

enum {
    /* Two default rings for every socket take 38; the shared state and DPDK's own, the rest. */
    MEGABYTES_BESIDE_POOL = 48,
    MEGABYTES_PER_FURTHER_QUEUE = 21,
    HUGEPAGE_MB = 2,
};

static size_t megabytes_for(const struct plan *plan, unsigned queues, bool on_hugepages)
{
    return ((pool_bytes(&plan->pool, on_hugepages) + plan->device_bytes) >> 20) +
           MEGABYTES_BESIDE_POOL + (size_t)(queues - 1) * MEGABYTES_PER_FURTHER_QUEUE;
}

static bool has_only_kernel_ports(const struct config *config, const struct device *devices)
{
    for (unsigned i = 0; i < config->port_count; i++)
        if (devices[i].driver->io != PORT_IO_XDP && devices[i].driver->io != PORT_IO_PACKET)
            return false;
    return true;
}

int plan_size(struct plan *plan, const struct config *config, const struct device *devices,
              struct problem *problem)
{
    *plan = (struct plan){
        .pool = {POOL_SHARED_BUFFERS + (config->queues - 1) * POOL_FURTHER_QUEUE_BUFFERS,
                 RTE_MBUF_DEFAULT_DATAROOM, .gapless = true},
        .has_only_kernel_ports = has_only_kernel_ports(config, devices)};
    for (unsigned i = FIRST_OVERLAY; i < FIRST_OVERLAY + config->overlay_count; i++)
        plan->pool.frame_room = (uint16_t)RTE_MAX(
            (unsigned)plan->pool.frame_room,
            RTE_ALIGN_CEIL(config->ports[i].mtu + RTE_ETHER_HDR_LEN, RTE_CACHE_LINE_SIZE));
    for (unsigned i = 0; i < config->port_count; i++) {
        plan->pool.count += devices[i].buffers;
        plan->pool.frame_room = RTE_MAX(plan->pool.frame_room, devices[i].frame_room);
        plan->pool.gapless &= !devices[i].driver->uses_iova;
        plan->pool.in_chunks |= devices[i].needs_chunks;
        plan->device_bytes += devices[i].memory;
    }
    plan->megabytes = megabytes_for(plan, config->queues, true);
    for (unsigned i = 0; i < config->port_count; i++) {
        bool is_jumbo = plan->pool.frame_room > AF_XDP_MAX_FRAME_ROOM;

        problem->port = devices[i].index;
        if (devices[i].driver->gapless_pool && !plan->pool.gapless)
            return PROBLEM(problem, EINVAL, "device",
                           "an xdp: port can share its buffers only with xdp:, packet: and memif: "
                           "ports; use packet: for it");
        if (devices[i].driver == &af_xdp_driver && is_jumbo)
            return PROBLEM(problem, EINVAL, "device",
                           "net_af_xdp cannot share buffers that are made for a jumbo MTU; write "
                           "xdp:%s",
                           devices[i].kernel.name);
        plan->pool.in_chunks |= devices[i].driver->gapless_pool && is_jumbo;
    }
    plan->megabytes = megabytes_for(plan, config->queues, true);
    return 0;
}

static bool may_be_process(const struct config *config, const struct device *devices)
{
    for (unsigned i = 0; i < config->port_count; i++)
        if (!devices[i].driver->multi_process)
            return false;
    return config->mode != MODE_THREAD && config->port_count > 0;
}

static void look_at_host(struct plan *plan, bool wants_process)
{
    struct shortage *shortage = &plan->shortage;

    hugepages_find(&plan->hugepages, plan->megabytes << 20);
    if (!plan->hugepages.enough) {
        *shortage = (struct shortage){.fault = "too few hugepages are free"};
        snprintf(shortage->remedy, sizeof(shortage->remedy),
                 "reserve %zu more with \"sysctl vm.nr_hugepages\"",
                 plan->megabytes / HUGEPAGE_MB + 1);
        return;
    }
    *shortage = hugepages_check_file_size(plan->megabytes);
    if (shortage->fault[0])
        return;
    if (wants_process && plan->hugepages.mount[0])
        *shortage = hugepages_check_files();
    else if (wants_process)
        *shortage = (struct shortage){
            "no hugetlbfs is mounted that this user can write to and that has room",
            "run \"mount -t hugetlbfs none /dev/hugepages\""};

    struct shortage addresses = hugepages_check_addresses(!wants_process || shortage->fault[0]);

    plan->uses_hugepages = !addresses.fault[0];
    if (!plan->uses_hugepages)
        *shortage = addresses;
}

static int check_nodes(const struct plan *plan, const struct config *config,
                       const struct device *devices, struct problem *problem)
{
    for (const struct device *device = devices; device < devices + config->port_count; device++) {
        problem->port = device->index;
        if (device->uses_pci && hugepages_lack_on_node(device->pci_node))
            return PROBLEM(problem, ENOMEM, "device",
                           "its driver needs hugepages on its NUMA node, which has none free; add "
                           "%zu to " NODE_HUGEPAGES,
                           plan->megabytes / HUGEPAGE_MB + 1, device->pci_node);
    }
    return 0;
}

static int choose_memory(struct plan *plan, const struct config *config,
                         const struct device *devices, struct problem *problem)
{
    const struct shortage *shortage = &plan->shortage;

    if (config->hugepages == HUGEPAGES_OFF || plan->eal_runs)
        return 0;
    look_at_host(plan, may_be_process(config, devices));
    if (plan->uses_hugepages)
        return check_nodes(plan, config, devices, problem);
    if (config->hugepages == HUGEPAGES_ON)
        return PROBLEM(problem, ENOMEM, "hugepages", "%s; %s, or set hugepages = auto",
                       shortage->fault, shortage->remedy);

    for (unsigned i = 0; i < config->port_count; i++) {
        problem->port = devices[i].index;
        if (devices[i].uses_pci)
            return PROBLEM(problem, ENOMEM, "device",
                           "a PCI device needs hugepages, but %s; %s, or name a device such as "
                           "xdp:eth1",
                           shortage->fault, shortage->remedy);
    }
    return 0;
}

/* Puts in `reason` what rules a secondary process out, and in `remedy` what would allow one. */
static bool process_is_possible(struct plan *plan, const struct config *config,
                                const struct device *devices, char *remedy, size_t size)
{
    const char *reason = NULL;

    if (has_only_kernel_ports(config, devices)) {
        snprintf(plan->reason, sizeof(plan->reason), "its ports allow it");
        return true;
    }
    for (unsigned i = 0; i < config->port_count; i++) {
        if (!devices[i].driver->multi_process) {
            snprintf(plan->reason, sizeof(plan->reason), "a secondary process cannot run port%u",
                     devices[i].index);
            snprintf(remedy, size, "use only PCI and memif devices, or only xdp: and packet:");
            return false;
        }
    }
    if (plan->eal_runs) {
        reason = "DPDK was already running in this process";
        snprintf(remedy, size, "let udpdk start DPDK");
    } else if (config->hugepages == HUGEPAGES_OFF) {
        reason = "hugepages are off";
        snprintf(remedy, size, "remove \"hugepages = off\"");
    } else if (plan->shortage.fault[0]) {
        reason = plan->shortage.fault;
        snprintf(remedy, size, "%s", plan->shortage.remedy);
    }
    snprintf(plan->reason, sizeof(plan->reason), "%s",
             reason ? reason : "hugepages and the driver allow it");
    return !reason;
}

static int choose_mode(struct plan *plan, const struct config *config, const struct device *devices,
                       struct problem *problem)
{
    char remedy[128];
    bool possible = process_is_possible(plan, config, devices, remedy, sizeof(remedy));

    if (config->mode == MODE_PROCESS && !possible)
        return PROBLEM(problem, ENOTSUP, "mode", "%s; %s, or set mode = auto", plan->reason,
                       remedy);
    if (config->mode != MODE_AUTO)
        snprintf(plan->reason, sizeof(plan->reason), "the configuration says so");
    plan->poller_is_process = possible && config->mode != MODE_THREAD;
    return 0;
}

int plan_check_mode(const struct config *config, const struct device *devices,
                    struct problem *problem)
{
    return choose_mode(&(struct plan){0}, config, devices, problem);
}

int plan_make(struct plan *plan, const struct config *config, const struct device *devices,
              bool eal_runs, struct problem *problem)
{
    int result = plan_size(plan, config, devices, problem);

    plan->eal_runs = eal_runs;
    if (result == 0)
        result = choose_memory(plan, config, devices, problem);
    if (!plan->uses_hugepages)
        plan->megabytes = megabytes_for(plan, config->queues, false);
    return result < 0 ? result : choose_mode(plan, config, devices, problem);
}

/* Loops that spin divide the engines among them. One that sleeps has a single engine. */
void plan_place_poller(struct shared *shared, const struct config *config)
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
