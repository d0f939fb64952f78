/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/eal.h"

#include "lib/control/poller.h"
#include "lib/control/telemetry.h"
#include "lib/init/limits.h"
#include "poller/base/annex.h"
#include "poller/base/dpdk.h"
#include "poller/base/dpdk_log.h"
#include "poller/engine/devices.h"

#include <fcntl.h>
#include <getopt.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_memory.h>
#include <stdlib.h>

/* Options that would undo our own, and the keys to use in their place. */
static const struct {
    const char *option;
    const char *instead;
} reserved[] = {
    {"-l", "lcores_primary"},
    {"-c", "lcores_primary"},
    {"--lcores", "lcores_primary"},
    {"--file-prefix", "name"},
    {"--no-huge", "hugepages = off"},
    {"--proc-type", "[poller] mode"},
    {"--in-memory", "[poller] mode = thread"},
    {"--no-shconf", "[poller] mode = thread"},
};

static bool start_failed;
static char started_for[NAME_SIZE]; /* the instance whose prefix the EAL has, if we started it */

static bool is_parents;

void eal_disown(void)
{
    is_parents |= eal_is_running();
    if (is_parents)
        memset(&dpdk, 0, sizeof(dpdk));
    started_for[0] = '\0';
}

bool eal_is_parents(void)
{
    return is_parents;
}

bool eal_is_running(void)
{
    return !start_failed && dpdk.rte_lcore_count && dpdk.rte_lcore_count() > 0;
}

void eal_adopt_vdev(struct config *config)
{
    char *device = config->ports[0].device;
    char *option = strstr(config->eal_args, "--vdev");

    if (device[0] || !option)
        return;

    const char *value = option + strlen("--vdev");

    value += strspn(value, "= \"'");
    snprintf(device, sizeof(config->ports[0].device), "%.*s", (int)strcspn(value, " \"'"), value);
    memset(option, ' ', (size_t)(value - option) + strcspn(value, " "));
}

/* One lcore that may run wherever this thread may. DPDK's own threads then may, too. */
static void add_lcore(struct arguments *list)
{
    char cores[sizeof("1023,") * CPU_SETSIZE] = "0";
    size_t used = 0;
    cpu_set_t allowed;

    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int core = 0; core < RTE_MIN(CPU_SETSIZE, RTE_MAX_LCORE); core++)
        if (CPU_ISSET(core, &allowed))
            used +=
                (size_t)snprintf(cores + used, sizeof(cores) - used, "%s%d", used ? "," : "", core);
    arguments_add(list, "--lcores=0@(%s)", cores);
}

static void add_memory(struct arguments *list, const struct plan *plan)
{
    if (!plan->uses_hugepages) {
        arguments_add_words(list, "--no-huge --no-shconf");
        arguments_add(list, "-m%zu", plan->megabytes);
        return;
    }
    arguments_add(list, "--single-file-segments"); /* one descriptor, not one a page */
    if (plan_has_secondary(plan))
        arguments_add(list, "--huge-dir=%s", plan->hugepages.mount);
    else
        arguments_add(list, "--in-memory");
}

/* PCI devices are named here, since the EAL chooses its kind of DMA address by them. */
static void add_devices(struct arguments *list, const struct config *config,
                        const struct device *devices)
{
    bool any_pci = false;
    bool needs_all = false;
    char name[PCI_PRI_STR_SIZE];

    for (const struct device *device = devices; device < devices + config->port_count; device++) {
        any_pci |= device->uses_pci;
        needs_all |= device->finds_members;
    }
    for (const struct device *device = devices; device < devices + config->port_count; device++) {
        if (device->driver->on_pci && device->devargs[0] && !needs_all)
            arguments_add(list, "--allow=%s", device->devargs);
        for (const char *rest = device->devargs;
             !device->driver->on_pci && !needs_all && (rest = pci_next_member(rest, name)) != NULL;)
            arguments_add(list, "--allow=%s", name);
    }
    /* Physical addresses need a privilege, without which the heap could not grow. */
    if (!any_pci)
        arguments_add_words(list, "--no-pci --iova-mode=va");
}

/*
 * Clients map the memory at the same addresses, so these must be free in any program: clear of an
 * EAL with default settings, which reserves up to 260 GiB from 4 GiB on, and of the heaps of Java
 * and V8. The high address is also one that ASan and TSan both leave to the program. The low one
 * keeps the memory of two nodes, with two page sizes, within the 39 bits that some IOMMUs are
 * limited to.
 */
static const char *base_address(const struct config *config, const struct device *devices)
{
    bool is_low = (uintptr_t)&is_low >> 46 == 0; /* the stack is at the top of the address space */

    for (unsigned i = 0; i < config->port_count; i++)
        is_low |= devices[i].uses_pci;
#ifdef __SANITIZE_ADDRESS__
    is_low = false; /* that is its shadow memory */
#endif
    return is_low ? "0x4800000000" : "0x550100000000";
}

void *eal_annex_address(const struct config *config, const struct device *devices)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)(strtoul(base_address(config, devices), NULL, 0) - ANNEX_SIZE);
}

/* Of "--name=value" or "-xVALUE". */
static bool is_option(const char *word, const char *option)
{
    size_t length = option[1] == '-' ? strcspn(option, "=") : 2;

    return strncmp(word, option, length) == 0 &&
           (option[1] != '-' || word[length] == '\0' || word[length] == '=');
}

/* Whether the user's word takes the place of ours. From DPDK 25.11 on, both would be fatal. */
static bool overrides(const char *word, const char *ours)
{
    static const char *const rivals[][2] = {
        {"--telemetry", "--no-telemetry"}, {"--memory-size", "-m"}, {"--memory-channels", "-n"},
        {"--allow", "--no-pci"},           {"-a", "--no-pci"},
    };

    for (size_t i = 0; i < RTE_DIM(rivals); i++)
        if (is_option(word, rivals[i][0]) && is_option(ours, rivals[i][1]))
            return true;
    return is_option(word, ours) && !is_option(ours, "--allow");
}

static void add_users_arguments(struct arguments *list, const char *text)
{
    int ours = list->count;
    int kept = 1;

    arguments_add_words(list, text);
    for (int i = 1; i < list->count; i++) {
        bool is_overridden = false;

        for (int k = ours; i < ours && k < list->count; k++)
            is_overridden |= overrides(list->values[k], list->values[i]);
        if (!is_overridden)
            list->values[kept++] = list->values[i];
    }
    list->count = kept;
    list->values[kept] = NULL;
}

void eal_arguments(struct arguments *list, const struct config *config, const struct plan *plan,
                   const struct device *devices, const char *name, bool secondary)
{
    char prefix[NAME_MAX];

    runtime_prefix(name, prefix, sizeof(prefix));
    arguments_add(list, "%s", program_invocation_short_name); /* the EAL gives it to openlog() */
    arguments_add(list, "--proc-type=%s", secondary ? "secondary" : "primary");
    arguments_add(list, "--file-prefix=%s", prefix);
    if (secondary || !telemetry_is_possible(name))
        arguments_add(list, "--no-telemetry");
    arguments_add(list, "--base-virtaddr=%s", base_address(config, devices));
    add_lcore(list);
    add_memory(list, plan);
    add_devices(list, config, devices);
    if (config->memory_channels)
        arguments_add(list, "-n%u", config->memory_channels);
    add_users_arguments(list, config->eal_args);
}

static int check_user_arguments(const struct arguments *list, int first, struct problem *problem)
{
    char reason[256];

    if (list->overflowed)
        return PROBLEM(problem, E2BIG, "eal_args", "too many arguments; give fewer than 200");
    for (int i = first; i < list->count; i++)
        for (size_t k = 0; k < RTE_DIM(reserved); k++)
            if (strncmp(list->values[i], reserved[k].option, strlen(reserved[k].option)) == 0)
                return PROBLEM(problem, EINVAL, "eal_args", "udpdk sets %s itself; use %s instead",
                               reserved[k].option, reserved[k].instead);
    if (first < list->count && poller_check_arguments(list, reason, sizeof(reason)) == -EINVAL)
        return PROBLEM(problem, EINVAL, "eal_args",
                       "DPDK does not take these (%s); see its list of EAL parameters", reason);
    return 0;
}

/* Returns how many arguments the EAL took, or a negative errno. */
static int init_eal(struct arguments *list)
{
    int saved_optind = optind;
    int saved_opterr = opterr;
    int saved_optopt = optopt;
    char *saved_optarg = optarg;
    int result = dpdk.rte_eal_init(list->count, list->values);

    optind = saved_optind;
    opterr = saved_opterr;
    optopt = saved_optopt;
    optarg = saved_optarg;
    return result >= 0 ? result : -(*dpdk.error() ? *dpdk.error() : EIO);
}

int eal_start(const struct config *config, const struct plan *plan, const struct device *devices,
              const char *name, struct problem *problem)
{
    static struct arguments list; /* getopt and the EAL keep pointers into it */

    if (start_failed)
        return PROBLEM(problem, EALREADY, NULL,
                       "DPDK has failed to start in this process, and cannot try again; restart "
                       "the program");
    if (eal_is_running() && !started_for[0])
        return PROBLEM(
            problem, EALREADY, NULL,
            "this program has started DPDK itself; run udpdk-daemon with this file first");
    if (eal_is_running() && config->port_count > 0 && !config->ports[0].device[0])
        return PROBLEM(problem, EINVAL, "device",
                       "DPDK is already running, and its first port may be in use; name a device");
    if (eal_is_running()) {
        runtime_make_dpdk_folder(started_for, (char[PATH_MAX + NAME_MAX]){""});
        telemetry_start(false);
        return 0;
    }

    list = (struct arguments){0};
    arguments_add_words(&list, config->eal_args);

    int user_count = list.count;

    list = (struct arguments){0};
    eal_arguments(&list, config, plan, devices, name, false);

    int result = check_user_arguments(&list, list.count - user_count, problem);

    if (result < 0)
        return result;
    snprintf(started_for, sizeof(started_for), "%s", name);
    log_capture_dpdk();
    log_forget_cause();
    result = init_eal(&list);
    start_failed = result < 0;
    if (result == list.count - 1) {
        telemetry_start(true);
        return 0;
    }
    if (result >= 0)
        return PROBLEM(problem, EINVAL, "eal_args", "%s is not an option; remove it",
                       list.values[list.count - 1]);
    return PROBLEM(problem, -result, user_count > 0 ? "eal_args" : NULL,
                   "DPDK cannot start (%s); set UDPDK_LOG=debug to see its log%s",
                   log_cause(-result), limits_memory_hint());
}

void eal_hide_memory_from_exec(const void *object)
{
    fcntl(dpdk.rte_memseg_get_fd(dpdk.rte_mem_virt2memseg(object, NULL)), F_SETFD, FD_CLOEXEC);
}

void eal_remove_files(void)
{
    if (started_for[0])
        runtime_remove_dpdk_files(started_for);
}
