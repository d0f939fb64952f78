/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-run: runs an unchanged program with libudpdk-preload.so. */
#include "apps/common/cli.h"
#include "apps/run/preload/settings.h"
#include "apps/run/program.h"
#include "apps/run/stats.h"

#include <dlfcn.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

#define PRELOAD "libudpdk-preload.so"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static const char help[] =
    "Usage: udpdk-run [-i IFACE... | -c FILE] [OPTION]... -- PROGRAM [ARGUMENT]...\n"
    "Runs a program with its UDP sockets on udpdk.\n"
    "\n"
    "  -i, --interface IFACE     share this interface with the kernel; may be repeated\n"
    "  -c, --config FILE         use this configuration (default: $UDPDK_CONFIG)\n"
    "      --same-host DIR       use shared memory with the programs that name this folder\n"
    "      --loopback            also carry what the program sends to itself; alone, only that\n"
    "      --bypass-host-policy  also carry what the firewall, NAT, tc or IPsec would act on\n"
    "      --stats               at exit, print how many datagrams took each path\n"
    "      --json                the same, as JSON\n"
    "  -h, --help                show this\n"
    "      --version             show the version\n"
    "\n"
    "The exit status is the program's; 125 if udpdk cannot start, 126 or 127 if the program "
    "cannot.\n";

struct options {
    char interfaces[INTERFACES_TEXT_SIZE]; /* as a configuration: "xdp:eth0,xdp:eth1" */
    const char *config;
    const char *same_host;
    bool takes_loopback;
    bool bypasses_host_policy;
    bool has_stats;
    bool as_json;
};

static struct options read_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"interface", required_argument, NULL, 'i'},
        {"config", required_argument, NULL, 'c'},
        {"same-host", required_argument, NULL, 'p'},
        {"loopback", no_argument, NULL, 'l'},
        {"bypass-host-policy", no_argument, NULL, 'b'},
        {"stats", no_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, OPTION_VERSION},
        {0},
    };
    struct options options = {.same_host = getenv(SETTING_SAME_HOST)};

    for (int option; (option = getopt_long(argc, argv, "+i:c:h", known, NULL)) >= 0;) {
        if (option == '?')
            bad_option();
        if (option == 'h')
            exit(fputs(help, stdout) < 0);
        if (option == OPTION_VERSION)
            print_version();
        if ((option == 'i' || option == 'c') &&
            (options.config || (option == 'c' && options.interfaces[0])))
            usage_error("give either -i, or -c once");
        if (option == 'i' && strcmp(optarg, "lo") == 0)
            usage_error("for lo, give --loopback in place of -i");
        if (option == 'i')
            add_interface(options.interfaces, optarg);
        options.config = option == 'c' ? optarg : options.config;
        if (option == 'p' && (!optarg[0] || optarg[0] == '-'))
            usage_error("--same-host takes a folder");
        options.same_host = option == 'p' ? optarg : options.same_host;
        options.takes_loopback |= option == 'l';
        options.bypasses_host_policy |= option == 'b';
        options.has_stats |= option == 's' || option == 'j';
        options.as_json |= option == 'j';
    }
    if (optind == argc)
        usage_error("name a program to run");
    return options;
}

/* A file's path is made absolute, since the program may change its directory. */
static void choose_config(const struct options *options, char config[PATH_MAX])
{
    const char *file = options->config ? options->config : getenv(SETTING_CONFIG);
    char folder[PATH_MAX];

    if (options->interfaces[0])
        snprintf(config, PATH_MAX, "%s", options->interfaces);
    else if (!options->config && (!file || !file[0]) && options->takes_loopback)
        snprintf(config, PATH_MAX, "loopback:");
    else if (!options->config && (!file || !file[0]) && options->same_host && options->same_host[0])
        snprintf(config, PATH_MAX, "same-host:");
    else if (!file || !file[0])
        usage_error("give -i IFACE, -c FILE, --same-host DIR or --loopback");
    else if (file[0] == '/' || access(file, F_OK) < 0 || !getcwd(folder, sizeof(folder)) ||
             snprintf(config, PATH_MAX, "%s/%s", folder, file) >= PATH_MAX)
        snprintf(config, PATH_MAX, "%s", file);
}

/* Made absolute for the same reason. */
static bool set_same_host(const char *folder)
{
    char here[PATH_MAX] = "";
    char path[2 * PATH_MAX];

    if (!folder || !folder[0])
        return true;
    if (folder[0] != '/' && !getcwd(here, sizeof(here)))
        return false;
    snprintf(path, sizeof(path), "%s%s%s", here, here[0] ? "/" : "", folder);
    return setenv(SETTING_SAME_HOST, path, 1) == 0;
}

static bool prepend(const char *variable, const char *entry)
{
    const char *old = getenv(variable);
    char *value;

    if (asprintf(&value, "%s%s%s", entry, old && old[0] ? ":" : "", old ? old : "") < 0)
        return false;

    bool is_set = setenv(variable, value, 1) == 0;

    free(value);
    return is_set;
}

/* Adds the preload, which is in the library's folder, to LD_PRELOAD. */
static bool add_preload(void)
{
    char library[PATH_MAX];
    char path[PATH_MAX + sizeof(PRELOAD)];
    Dl_info found;

    if (!dladdr((void *)udpdk_check_file, &found) || !realpath(found.dli_fname, library))
        return false;

    const char *folder = dirname(library);

    snprintf(path, sizeof(path), "%s/" PRELOAD, folder);
    if (access(path, R_OK) < 0 || strchr(folder, ':'))
        return false;
    /* LD_PRELOAD takes a space as the end of a path. */
    if (strchr(folder, ' '))
        return prepend("LD_LIBRARY_PATH", folder) && prepend("LD_PRELOAD", PRELOAD);
    return prepend("LD_PRELOAD", path);
}

/* The processes that show this secret count as one program, whichever users they become. */
static bool name_the_run(void)
{
    uint64_t random[2];
    char text[2 * sizeof(random) + 1];

    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return false;
    snprintf(text, sizeof(text), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return setenv(SETTING_RUN_ID, text, 1) == 0;
}

int main(int argc, char **argv)
{
    struct options options = read_options(argc, argv);
    char **command = argv + optind;
    const char *obstacle = program_obstacle(command[0]);
    char config[PATH_MAX];

    choose_config(&options, config);
    if (obstacle) {
        complain("udpdk cannot reach the sockets of %s: %s", command[0], obstacle);
        return EXIT_CANNOT_START;
    }

    if (!add_preload()) {
        complain("cannot use " PRELOAD "; it must lie beside libudpdk, on a path without a colon");
        return EXIT_CANNOT_START;
    }
    if (!name_the_run() || !set_same_host(options.same_host) ||
        setenv(SETTING_CONFIG, config, 1) < 0 ||
        (options.bypasses_host_policy && setenv(SETTING_HOST_POLICY, "bypass", 1) < 0) ||
        setenv(SETTING_LOOPBACK, options.takes_loopback ? "1" : "0", 1) < 0) {
        complain("cannot set the environment: %s", strerror(errno));
        return EXIT_CANNOT_START;
    }
    /* A program that may not join stays on the kernel. */
    if (udpdk_start_daemon(config) < 0 && errno != EACCES)
        return EXIT_CANNOT_START;
    if (options.has_stats)
        stats_fork(command[0], options.as_json);
    execvp(command[0], command);

    int error = errno;

    complain("cannot run %s: %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
