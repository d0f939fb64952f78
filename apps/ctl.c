/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl: looks into a running instance. */
#include "apps/common/cli.h"
#include "apps/ctl_client.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: udpdk-ctl stats [OPTION]...\n"
    "Prints a running instance's port and socket counters, and its drops by reason.\n"
    "\n"
    "  -n, --name NAME  the instance, if several are running\n"
    "  -a, --all        also show the counters that are zero\n"
    "      --json       print everything, as JSON\n"
    "  -h, --help       print this\n";

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "?";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_port(json_t *port, bool all)
{
    const char *key;
    json_t *value;

    printf("\nport%lld  %s  %s  %s  mtu %lld  link %s\n", number_of(port, "port"),
           text_of(port, "device"), text_of(port, "address"), text_of(port, "mac"),
           number_of(port, "mtu"), text_of(port, "link"));
    printf("  rx %lld packets, %lld bytes\n", number_of(port, "rx_packets"),
           number_of(port, "rx_bytes"));
    printf("  tx %lld packets, %lld bytes\n", number_of(port, "tx_packets"),
           number_of(port, "tx_bytes"));
    json_object_foreach (port, key, value)
        if (strncmp(key, "device_", strlen("device_")) == 0 && (all || json_integer_value(value)))
            printf("  %s %lld\n", key, json_integer_value(value));
}

static void print_interface(const json_t *interface)
{
    const json_t *addresses = json_object_get(interface, "addresses");
    const json_t *vxlan = json_object_get(interface, "vxlan");

    printf("  %s  on port%lld", text_of(interface, "name"), number_of(interface, "port"));
    if (number_of(interface, "vlan"))
        printf("  vlan %lld", number_of(interface, "vlan"));
    printf("  mtu %lld", number_of(interface, "mtu"));
    for (size_t i = 0; i < json_array_size(addresses); i++)
        printf("  %s/%lld", text_of(json_array_get(addresses, i), "address"),
               number_of(json_array_get(addresses, i), "prefix_length"));
    putchar('\n');
    if (json_is_object(vxlan))
        printf("    vni %lld  rx %lld packets  tx %lld packets\n", number_of(vxlan, "vni"),
               number_of(vxlan, "rx_packets"), number_of(vxlan, "tx_packets"));
}

static void print_sockets(const json_t *sockets)
{
    static const char *const columns[] = {"rx_datagrams", "rx_queued", "rx_dropped", "tx_datagrams",
                                          "tx_queued"};
    const size_t column_count = sizeof(columns) / sizeof(columns[0]);

    printf("\n%7s %5s  %-21s", "pid", "fd", "socket");
    for (size_t i = 0; i < column_count; i++)
        printf(" %12s", columns[i]);
    putchar('\n');
    for (size_t row = 0; row < json_array_size(sockets); row++) {
        const json_t *socket = json_array_get(sockets, row);
        const char *address = text_of(socket, "address");
        char local[INET6_ADDRSTRLEN + sizeof("[]:65535")];

        snprintf(local, sizeof(local), strchr(address, ':') ? "[%s]:%lld" : "%s:%lld", address,
                 number_of(socket, "port"));
        printf("%7lld %5lld  %-21s", number_of(socket, "pid"), number_of(socket, "fd"), local);
        for (size_t i = 0; i < column_count; i++)
            printf(" %12lld", number_of(socket, columns[i]));
        putchar('\n');
    }
}

static void print_drops(json_t *drops, const json_t *meanings, bool all)
{
    const char *reason;
    json_t *count;
    bool any = false;

    printf("\ndrops\n");
    json_object_foreach (drops, reason, count) {
        if (all || json_integer_value(count)) {
            printf("  %-19s %12lld  %s\n", reason, json_integer_value(count),
                   text_of(meanings, reason));
            any = true;
        }
    }
    if (!any)
        printf("  none\n");
}

static void print_stats(const json_t *stats, bool all)
{
    const json_t *poller = json_object_get(stats, "poller");
    const json_t *buffers = json_object_get(stats, "buffers");
    const json_t *ports = json_object_get(stats, "ports");
    const json_t *interfaces = json_object_get(stats, "interfaces");

    printf("%s  pid %lld  poller: %s (pid %lld)  buffers: %lld of %lld free\n",
           text_of(stats, "name"), number_of(stats, "pid"), text_of(poller, "mode"),
           number_of(poller, "pid"), number_of(buffers, "free"), number_of(buffers, "total"));
    for (size_t i = 0; i < json_array_size(ports); i++)
        print_port(json_array_get(ports, i), all);
    printf("\ninterfaces\n");
    for (size_t i = 0; i < json_array_size(interfaces); i++)
        print_interface(json_array_get(interfaces, i));
    print_sockets(json_object_get(stats, "sockets"));
    print_drops(json_object_get(stats, "drops"), json_object_get(stats, "drop_meanings"), all);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"name", required_argument, NULL, 'n'},
        {"all", no_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *name = NULL;
    bool all = false;
    bool json = false;

    for (int option; (option = getopt_long(argc, argv, "n:ah", options, NULL)) >= 0;) {
        if (option == '?')
            bad_option();
        if (option == 'h')
            return fputs(help, stdout) < 0;
        name = option == 'n' ? optarg : name;
        all |= option == 'a';
        json |= option == 'j';
    }
    if (optind != argc - 1 || strcmp(argv[optind], "stats") != 0)
        usage_error("give one command: stats");

    json_t *stats = ctl_ask(name, argv[optind]);

    if (!stats)
        return EXIT_FAILURE;
    if (json) {
        print_json(stdout, stats);
    } else {
        print_stats(stats, all);
        json_decref(stats);
    }
    return outputs_close(NULL, NULL) ? EXIT_SUCCESS : EXIT_FAILURE;
}
