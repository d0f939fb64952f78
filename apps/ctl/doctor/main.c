/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `udpdk-ctl doctor`, which runs this as `udpdk-doctor json|text [FILE]`. It is a program of its
 * own because it reads the configuration and the devices with the library's code.
 */
#include "apps/common/cli.h"
#include "apps/ctl/doctor/host.h"
#include "apps/ctl/doctor/nic.h"
#include "apps/ctl/doctor/paths.h"
#include "lib/config/ini_file.h"
#include "lib/daemon/http_listen.h"
#include "lib/init/interfaces.h"
#include "lib/init/plan.h"
#include "poller/base/dpdk.h"
#include "poller/port/pci.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static struct config config;
static struct device devices[MAX_PORTS];

/* A pipe can be read only once, and the trial start reads the file again. */
static struct {
    const char *name;
    char copy[32]; /* the path of what was in it, or empty */
} piped;

static const char *make_rereadable(const char *path)
{
    struct stat status;
    char *text = NULL;

    if (stat(path, &status) < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        return path;

    int fd = memfd_create("configuration", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : ini_file_load(path, &text);

    if (result == 0 && dprintf(fd, "%s", text) < 0)
        result = -errno;
    free(text);
    if (result < 0) {
        report("configuration", VERDICT_FAULT,
               "%s: cannot read it (%s); give a text of at most 1 MiB", path, strerror(-result));
        return NULL;
    }
    piped.name = path;
    snprintf(piped.copy, sizeof(piped.copy), "/proc/self/fd/%d", fd);
    return piped.copy;
}

static void report_message(int level, const char *message, void *check)
{
    size_t length = strlen(piped.copy);
    bool names_copy = length > 0 && strncmp(message, piped.copy, length) == 0;

    report(check, level == UDPDK_LOG_ERROR ? VERDICT_FAULT : VERDICT_WARNING, "%s%s",
           names_copy ? piped.name : "", names_copy ? message + length : message);
}

/* A problem's text has its remedy, and puts one that is a command behind `run "`. */
static void report_problem(const char *check, const struct problem *problem)
{
    const char *lead = strstr(problem->text, "run \"");
    const char *command = lead ? strchr(lead, '"') + 1 : "";
    size_t length = strcspn(command, "\"$`;|&<>()\\'*?"); /* an interface's name may have any */

    udpdk_log_to(report_message, (void *)check);
    config_report(&config, problem);
    if (command[length] == '"')
        report_remedy("%.*s", (int)length, command);
}

/* Preparing a memif port would call its peer. */
static void check_memif(const char *device)
{
    const char *scheme = driver_for(device)->scheme;
    char path[DEVICE_TEXT_SIZE] = "";

    if (strncasecmp(device, scheme, strlen(scheme)) == 0)
        sscanf(device + strlen(scheme), " %1023[^\n]", path);

    const char *folder = dirname(path);

    if (!path[0] || access(folder, W_OK | X_OK) == 0) {
        report("device", VERDICT_OK, "%s can be used", device);
    } else if (errno == ENOENT) {
        report("device", VERDICT_FAULT, "there is no folder for %s", device);
        report_remedy("install -d -o %u -- %s", geteuid(), shell_word(folder));
    } else {
        report("permissions", VERDICT_FAULT,
               "this user cannot write to the folder of %s; choose another", device);
    }
}

static bool would_join;

/* A NIC's faults are left to check_nic(), which finds all of them and not only the first. */
static void check_device(struct device *device, unsigned section, const char *folder)
{
    const struct port_settings *settings = &config.ports[section];
    struct problem problem = {0};

    if (driver_for(settings->device)->disconnect) {
        *device = (struct device){
            .settings = settings, .driver = driver_for(settings->device), .index = section};
        if (!would_join)
            check_memif(settings->device);
        return;
    }

    int result = device_prepare(device, section, settings, folder, &problem);

    if (device->driver->on_pci)
        return;
    if (would_join)
        report("device", VERDICT_OK, "a running instance has %s, and can be joined",
               settings->device);
    else if (result == 0 && device->modes)
        report("device", VERDICT_OK, "%s can be used, at best in these modes: %s", settings->device,
               port_modes_text(device->modes, (char[PORT_MODES_TEXT_SIZE]){""}));
    else if (result == 0 && device->driver->kernel_backed)
        report("device", VERDICT_OK, "%s can be used", settings->device);
    else if (result < 0)
        report_problem(result == -EPERM || result == -EACCES ? "permissions" : "device", &problem);
}

static void check_devices(void)
{
    struct runtime runtime = {.lock = -1};
    char name[NAME_SIZE];

    snprintf(name, sizeof(name), "udpdk-doctor-%d", getpid());

    int result = runtime_claim(&runtime, name);

    if (result < 0)
        report("permissions", VERDICT_FAULT,
               "cannot make %s (%s); set XDG_RUNTIME_DIR to a folder of this user's",
               runtime.folder, strerror(-result));
    for (unsigned i = 0, port = 0; i < config.section_count; i++)
        if (config.ports[i].port == port)
            check_device(&devices[port++], i, runtime.folder);
    runtime_release(&runtime);
}

static void report_shortage(struct shortage shortage, enum verdict verdict)
{
    if (shortage.fault[0])
        report("hugepages", verdict, "%s; %s", shortage.fault, shortage.remedy);
}

static void check_memory(size_t megabytes)
{
    bool has_nic = false;
    bool wants_process = config.mode != MODE_THREAD;

    for (unsigned i = 0; i < config.port_count; i++) {
        has_nic |= devices[i].uses_pci;
        wants_process &= devices[i].driver->multi_process;
    }
    if (config.hugepages == HUGEPAGES_OFF)
        report("hugepages", VERDICT_OK, "they are off");
    else if (has_nic || config.hugepages == HUGEPAGES_ON ||
             (wants_process && config.mode == MODE_PROCESS))
        check_hugepages(megabytes, VERDICT_FAULT);
    else if (wants_process)
        check_hugepages(megabytes, VERDICT_WARNING);
    else
        report("hugepages", VERDICT_OK, "this configuration works without them");
    if (!wants_process || config.hugepages == HUGEPAGES_OFF)
        return;

    enum verdict severity = config.mode == MODE_PROCESS ? VERDICT_FAULT : VERDICT_WARNING;

    check_hugetlbfs(megabytes, severity);
    report_shortage(hugepages_check_file_size(megabytes), severity);
    report_shortage(hugepages_check_files(), severity);
    report_shortage(hugepages_check_addresses(false), severity);
}

/* Returns the NUMA node of the first. */
static int check_nics(size_t megabytes)
{
    int first_node = -1;

    for (unsigned i = 0; i < config.port_count; i++) {
        char address[PCI_PRI_STR_SIZE];

        if (!devices[i].driver->on_pci)
            continue;

        int node = pci_name(devices[i].settings->device, address) == 0
                       ? check_nic(address, megabytes)
                       : check_any_nic(megabytes, VERDICT_FAULT);

        if (report_is_healthy() && hugepages_lack_on_node(node)) {
            report("hugepages", VERDICT_FAULT, "none are free on the NIC's NUMA node %d", node);
            report_remedy("echo $(($(cat " NODE_HUGEPAGES ") + %zu)) >" NODE_HUGEPAGES, node,
                          megabytes / 2 + 1, node);
        }
        first_node = first_node < 0 ? node : first_node;
    }
    return first_node;
}

static void run_checks(bool has_file)
{
    struct problem problem = {0};
    struct plan plan;

    check_devices();
    if (plan_size(&plan, &config, devices, &problem) < 0 ||
        plan_check_mode(&config, devices, &problem) < 0 ||
        interfaces_check(&config, devices, &problem) < 0)
        report_problem("configuration", &problem);
    check_memory(plan.megabytes);
    check_cores(&config, has_file ? check_nics(plan.megabytes)
                                  : check_any_nic(plan.megabytes, VERDICT_WARNING));
    check_host_policy(&config, devices);
    check_running_sockets();
    for (unsigned i = 0; i < config.port_count; i++)
        device_close(&devices[i]);
}

static void check_http(void)
{
    struct problem problem = {0};
    int fd = http_listen(&config.http, &problem);

    if (fd < 0)
        report("configuration", VERDICT_FAULT, "http: %s", problem.text);
    else
        close(fd);
}

/* libudpdk's, and not this program's own copy of the log. */
static void set_librarys_log(int level)
{
    typeof(udpdk_log_to) *log_to = dlsym(RTLD_NEXT, "udpdk_log_to");
    typeof(udpdk_log_level) *log_level = dlsym(RTLD_NEXT, "udpdk_log_level");

    log_to(report_message, "start");
    log_level(level);
}

/* The checks above explain, and find several faults at once. This one decides. */
static void try_to_start(const char *path)
{
    set_librarys_log(UDPDK_LOG_ERROR);

    int result = udpdk_try_file(path);

    if (result >= 0)
        report("start", VERDICT_OK, "a trial has %s",
               result == 0 ? "started" : "joined the running instance");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        print_version();

    const char *path = argc > 2 ? argv[2] : getenv("UDPDK_CONFIG");
    const char *fault = dpdk_load();

    if (fault) {
        fprintf(stderr, "udpdk-doctor: cannot load DPDK (%s); install udpdk again\n", fault);
        return EXIT_FAILURE;
    }

    if (argc < 2 || (strcmp(argv[1], "json") != 0 && strcmp(argv[1], "text") != 0))
        usage_error("run it as udpdk-ctl doctor");
    udpdk_log_level(UDPDK_LOG_WARNING);
    udpdk_log_to(report_message, "configuration");

    bool is_named = path && (path[0] || argc > 2);
    const char *source = is_named ? make_rereadable(path) : NULL;
    bool has_file = source && config_load(&config, source) == 0;

    if (has_file) {
        report("configuration", VERDICT_OK, "%s reads well", path);
    } else {
        config_release(&config);
        config_load(&config, "loopback:");
    }
    if (!is_named)
        report("configuration", VERDICT_OK,
               "none is given, so this is about the host alone; -c FILE gives one");
    set_librarys_log(UDPDK_LOG_OFF);
    would_join = has_file && udpdk_check_file(source) == 1;
    if (has_file && config.is_alone)
        report("device", VERDICT_OK,
               "it has only same-host peers, and needs no device or hugepages");
    else
        run_checks(has_file);
    if (has_file && config.http.port && !would_join)
        check_http();
    if (has_file && report_is_healthy())
        try_to_start(source);
    config_release(&config);

    bool is_healthy = report_print(strcmp(argv[1], "json") == 0);

    return outputs_close(NULL, NULL) && is_healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
