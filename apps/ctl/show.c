/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands that print a table. */
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <string.h>

static void print_port(json_t *port, bool all)
{
    const char *key;
    const json_t *queues = json_object_get(port, "queues");
    json_t *value;
    size_t i;

    printf("port%lld  %s  %s  %s  mtu %lld  link %s", number_of(port, "port"),
           text_of(port, "device"), text_of(port, "address"), text_of(port, "mac"),
           number_of(port, "mtu"), text_of(port, "link"));
    json_array_foreach (json_object_get(port, "modes"), i, value)
        printf("%s%s", i == 0 ? "  " : ", ", json_string_value(value));
    putchar('\n');
    if (json_is_string(json_object_get(port, "link_reason")))
        printf("  %s\n", text_of(port, "link_reason"));
    printf("  rx %lld packets, %lld bytes\n", number_of(port, "rx_packets"),
           number_of(port, "rx_bytes"));
    printf("  tx %lld packets, %lld bytes\n", number_of(port, "tx_packets"),
           number_of(port, "tx_bytes"));
    json_array_foreach (queues, i, value)
        if (json_array_size(queues) > 1)
            printf("  queue %zu: rx %lld packets, tx %lld packets\n", i,
                   number_of(value, "rx_packets"), number_of(value, "tx_packets"));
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

static void print_ports(const json_t *stats, bool all)
{
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(stats, "ports"), i, each) {
        print_port(each, all);
        putchar('\n');
    }
    printf("interfaces\n");
    json_array_foreach (json_object_get(stats, "interfaces"), i, each)
        print_interface(each);
}

static void print_sockets(const json_t *stats, bool all)
{
    static const char *const columns[] = {"rx_datagrams", "rx_queued", "rx_dropped", "tx_datagrams",
                                          "tx_queued"};
    const size_t column_count = sizeof(columns) / sizeof(columns[0]);
    char text[ENDPOINT_TEXT_SIZE];
    json_t *socket;
    size_t row;

    (void)all;
    printf("%7s %5s  %-21s", "pid", "fd", "socket");
    for (size_t i = 0; i < column_count; i++)
        printf(" %12s", columns[i]);
    printf("  peer\n");
    json_array_foreach (json_object_get(stats, "sockets"), row, socket) {
        printf("%7lld %5lld  %-21s", number_of(socket, "pid"), number_of(socket, "fd"),
               socket_name(socket, text));
        for (size_t i = 0; i < column_count; i++)
            printf(" %12lld", number_of(socket, columns[i]));
        printf("  %s\n", endpoint_of(socket, "peer_address", "peer_port", text));
        if (json_is_string(json_object_get(socket, "reason")))
            printf("%15s%s through the kernel: %s\n", "",
                   strcmp(text_of(socket, "path"), "kernel") == 0 ? "all goes" : "some goes",
                   text_of(socket, "reason"));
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
        printf("  none by udpdk\n");
}

static void print_applications(const json_t *applications, bool all)
{
    json_t *application;
    json_t *counter;
    const char *name;
    size_t i;

    json_array_foreach (applications, i, application) {
        printf("\n%s  pid %lld\n", text_of(application, "program"), number_of(application, "pid"));
        json_object_foreach (json_object_get(application, "counters"), name, counter)
            if (all || number_of(counter, "value"))
                printf("  %-19s %12lld  %s\n", name, number_of(counter, "value"),
                       text_of(counter, "meaning"));
    }
}

static void print_stats(const json_t *stats, bool all)
{
    const json_t *poller = json_object_get(stats, "poller");
    const json_t *buffers = json_object_get(stats, "buffers");

    printf("%s  pid %lld  poller: %s (pid %lld)  buffers: %lld of %lld free\n",
           text_of(stats, "name"), number_of(stats, "pid"), text_of(poller, "mode"),
           number_of(poller, "pid"), number_of(buffers, "free"), number_of(buffers, "total"));
    if (json_is_true(json_object_get(stats, "failed")))
        printf("FAILED: %s; restart the program\n", text_of(poller, "reason"));
    putchar('\n');
    print_ports(stats, all);
    putchar('\n');
    print_sockets(stats, all);
    print_drops(json_object_get(stats, "drops"), json_object_get(stats, "drop_meanings"), all);
    print_applications(json_object_get(stats, "applications"), all);
}

static const char *text_or_dash(const json_t *object, const char *key)
{
    return json_is_null(json_object_get(object, key)) ? "-" : text_of(object, key);
}

static void point_to_the_kernel(const json_t *answer, const char *table)
{
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(answer, "kernel_interfaces"), i, name)
        printf("%s uses the kernel's: run \"ip %s\"\n", json_string_value(name), table);
}

static void print_neighbours(const json_t *answer, bool all)
{
    json_t *each;
    size_t i;

    (void)all;
    printf("%-26s %-10s %-18s %-10s %6s %8s\n", "address", "interface", "mac", "state", "age_s",
           "waiting");
    json_array_foreach (json_object_get(answer, "neighbours"), i, each)
        printf("%-26s %-10s %-18s %-10s %6lld %8lld\n", text_or_dash(each, "address"),
               text_of(each, "interface"), text_or_dash(each, "mac"), text_of(each, "state"),
               number_of(each, "age_s"), number_of(each, "waiting"));
    point_to_the_kernel(answer, "neigh");
}

static void print_routes(const json_t *answer, bool all)
{
    json_t *each;
    size_t i;

    (void)all;
    json_array_foreach (json_object_get(answer, "routes"), i, each) {
        printf("%s/%lld", text_of(each, "destination"), number_of(each, "prefix_length"));
        if (json_is_string(json_object_get(each, "gateway")))
            printf(" via %s", text_of(each, "gateway"));
        printf(" dev %s\n", text_of(each, "interface"));
    }
    point_to_the_kernel(answer, "route");
}

static void print_list(const json_t *answer, bool all)
{
    json_t *each;
    size_t i;

    (void)all;
    printf("%-32s %7s  %-16s %-10s %-8s %7s %7s\n", "name", "pid", "program", "state", "poller",
           "members", "sockets");
    json_array_foreach (json_object_get(answer, "instances"), i, each)
        printf("%-32s %7lld  %-16s %-10s %-8s %7lld %7lld\n", text_of(each, "name"),
               number_of(each, "pid"), text_of(each, "program"), text_of(each, "state"),
               text_of(each, "poller"), number_of(each, "members"), number_of(each, "sockets"));
}

/* Takes the answer, which may be NULL. */
static bool show(const struct options *options, json_t *answer,
                 void (*print)(const json_t *answer, bool all))
{
    if (!answer)
        return false;
    if (options->json) {
        print_json(stdout, answer);
        return true;
    }
    make_printable(answer);
    print(answer, options->all);
    json_decref(answer);
    return true;
}

/* The statistics, with only one or two of their fields. */
static json_t *ask_for_part(const struct options *options, const char *first, const char *second)
{
    json_t *stats = ctl_ask(options->name, "stats");
    json_t *part = stats ? json_pack("{s:O, s:O}", first, json_object_get(stats, first), second,
                                     json_object_get(stats, second))
                         : NULL;

    json_decref(stats);
    return part;
}

bool show_stats(const struct options *options)
{
    return show(options, ctl_ask(options->name, "stats"), print_stats);
}

bool show_sockets(const struct options *options)
{
    return show(options, ask_for_part(options, "sockets", "members"), print_sockets);
}

bool show_ports(const struct options *options)
{
    return show(options, ask_for_part(options, "ports", "interfaces"), print_ports);
}

bool show_neighbours(const struct options *options)
{
    return show(options, ctl_ask(options->name, "neigh"), print_neighbours);
}

bool show_routes(const struct options *options)
{
    return show(options, ctl_ask(options->name, "routes"), print_routes);
}

static json_t *summarize(const char *name)
{
    json_t *stats = ctl_ask(name, "stats");

    if (!stats)
        return json_pack("{s:s, s:s}", "name", name, "state", "silent");

    json_t *summary = json_pack(
        "{s:s, s:s, s:I, s:s, s:s, s:s, s:I, s:I}", "name", name, "state",
        json_is_true(json_object_get(stats, "failed")) ? "failed" : "running", "pid",
        number_of(stats, "pid"), "program", text_of(stats, "program"), "version",
        text_of(stats, "version"), "poller", text_of(json_object_get(stats, "poller"), "mode"),
        "members", (json_int_t)json_array_size(json_object_get(stats, "members")), "sockets",
        (json_int_t)json_array_size(json_object_get(stats, "sockets")));

    json_decref(stats);
    return summary;
}

bool show_list(const struct options *options)
{
    json_t *names = ctl_instances();
    json_t *instances = json_array();
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name)
        json_array_append_new(instances, summarize(json_string_value(name)));
    json_decref(names);
    return show(options, json_pack("{s:o}", "instances", instances), print_list);
}
