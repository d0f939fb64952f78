/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-daemon: an instance without an application. This is only its command line. */
#include "apps/common/cli.h"
#include "lib/daemon/daemon.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: udpdk-daemon -c FILE\n"
    "  or:  udpdk-daemon -i IFACE...\n"
    "Runs a udpdk instance in the foreground, for other programs to join.\n"
    "\n"
    "  -c, --config FILE      use this configuration (default: $UDPDK_CONFIG)\n"
    "  -i, --interface IFACE  share this interface with the kernel; up to four times\n"
    "  -h, --help             show this\n"
    "      --version          show the version\n"
    "\n"
    "SIGHUP reads the slices, intents and rules of [policy] again. SIGTERM and SIGINT end it.\n";

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'},       {"interface", required_argument, NULL, 'i'},
        {"on-demand", required_argument, NULL, 'd'},    {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, OPTION_VERSION}, {0},
    };
    char interfaces[INTERFACES_TEXT_SIZE] = "";
    const char *config = NULL;
    const char *on_demand = NULL;

    for (int option; (option = getopt_long(argc, argv, "c:i:h", known, NULL)) >= 0;) {
        if (option == '?')
            bad_option();
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == OPTION_VERSION)
            print_version();
        if (option == 'c' && config)
            usage_error("give -c once");
        if (option == 'i')
            add_interface(interfaces, optarg);
        config = option == 'c' ? optarg : config;
        on_demand = option == 'd' ? optarg : on_demand;
    }
    if (optind < argc)
        usage_error("%s: it takes only options; udpdk-run runs a program", argv[optind]);
    if (config && interfaces[0])
        usage_error("give -c or -i, not both");
    if (!config && !interfaces[0] && !getenv("UDPDK_CONFIG"))
        usage_error("give -c FILE or -i IFACE");
    return udpdk_daemon_run(interfaces[0] ? interfaces : config, on_demand);
}
