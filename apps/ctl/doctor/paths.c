/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/doctor/paths.h"

#include "apps/ctl/client.h"
#include "apps/ctl/doctor/report.h"
#include "apps/ctl/fields.h"
#include "lib/monitor/cgroups.h"
#include "lib/monitor/survey.h"

#include <ifaddrs.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK "host_policy"

enum { PORTS = 1 << 16, LIST_SIZE = 200 };

static struct monitor_report findings;

static bool holds_all_peers(const struct host_range *range)
{
    const struct host_flow *first = &range->first;
    const struct host_flow *last = &range->last;
    bool is_ipv4 = last->local[0] == 0 && last->local[1] >> 32 == UINT16_MAX;

    return first->peer_port == 0 && last->peer_port == UINT16_MAX &&
           (is_ipv4 ? last->peer[1] - first->peer[1] == UINT32_MAX
                    : (first->peer[0] | first->peer[1] | ~last->peer[0] | ~last->peer[1]) == 0);
}

/* Such as "ports 1-8999, 9001-65535". Empty if there is none. */
static void list_ports(const bool ports[PORTS], char list[LIST_SIZE])
{
    size_t used = 0;

    for (unsigned first = 1, last; first < PORTS && used < LIST_SIZE; first = last + 1) {
        for (last = first; ports[first] && last + 1 < PORTS && ports[last + 1];)
            last++;
        if (!ports[first])
            continue;
        used += (size_t)snprintf(list + used, LIST_SIZE - used, "%s%u", used ? ", " : "", first);
        if (last > first && used < LIST_SIZE)
            used += (size_t)snprintf(list + used, LIST_SIZE - used, "-%u", last);
    }
    if (used >= LIST_SIZE)
        memcpy(strrchr(list, ',') < list + LIST_SIZE - 8 ? strrchr(list, ',')
                                                         : list + LIST_SIZE - 8,
               ", ...", sizeof(", ..."));
}

/* Returns how many findings it has reported. */
static unsigned report_reason(const char *name, const struct host_table *table, unsigned reason,
                              bool for_all_peers)
{
    static bool ports[PORTS];
    char list[LIST_SIZE] = "";

    memset(ports, 0, sizeof(ports));
    for (const struct host_range *range = table->ranges; range < table->ranges + table->count;
         range++)
        if (range->reason == reason && holds_all_peers(range) == for_all_peers)
            memset(ports + range->first.port, true, range->last.port - range->first.port + 1U);
    list_ports(ports, list);
    if (!list[0])
        return 0;
    report(CHECK, for_all_peers ? VERDICT_WARNING : VERDICT_OK,
           "on %s, UDP %son port %s goes through the kernel: %s", name,
           for_all_peers ? "" : "with some peers ", list, findings.reasons[reason]);
    return 1;
}

static void report_interface(unsigned index)
{
    char name[IF_NAMESIZE] = "";
    unsigned count = 0;

    if_indextoname(index, name);
    findings.request.indexes[0] = index;
    cgroups_follow(0, getpid());
    survey(&findings);
    for (unsigned reason = FIRST_TEXT_REASON; reason < REPORT_REASONS; reason++) {
        count += report_reason(name, findings.tables, reason, true);
        count += report_reason(name, findings.tables, reason, false);
    }
    if (count == 0)
        report(CHECK, VERDICT_OK, "on %s, it leaves all UDP to udpdk", name);
}

static bool is_ip(const struct ifaddrs *entry)
{
    return entry->ifa_addr &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

static bool is_configured(const struct port_settings *settings, const struct sockaddr *address)
{
    enum ip_family family = address->sa_family == AF_INET ? FAMILY_IPV4 : FAMILY_IPV6;
    struct ip_address ip =
        ip_read(family, (const char *)address + (family == FAMILY_IPV4
                                                     ? offsetof(struct sockaddr_in, sin_addr)
                                                     : offsetof(struct sockaddr_in6, sin6_addr)));

    for (unsigned i = 0; i < settings->addresses[family].count; i++)
        if (ip_equal(&settings->addresses[family].entries[i].address, &ip))
            return true;
    return false;
}

static void check_device(const struct device *device, const struct ifaddrs *all)
{
    bool overlaps = device->settings->is_shared;

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        overlaps |= is_ip(entry) && is_configured(device->settings, entry->ifa_addr);
    if (!overlaps || !device->kernel.index)
        return;
    if (device->settings->host_policy == HOST_POLICY_BYPASS)
        report(CHECK, VERDICT_WARNING, "on %s, udpdk bypasses the firewall, NAT, tc and IPsec",
               device->kernel.name);
    else if (device->driver != &xdp_driver)
        report(CHECK, VERDICT_WARNING,
               "on %s, the kernel has udpdk's address too, and so carries its UDP; use xdp:, or "
               "another address",
               device->kernel.name);
    else
        report_interface(device->kernel.index);
}

/* An interface's addresses of one family follow each other. */
static void check_all_links(const struct ifaddrs *all)
{
    unsigned last = 0;

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (!is_ip(entry) || entry->ifa_addr->sa_family != AF_INET ||
            (entry->ifa_flags & (IFF_UP | IFF_BROADCAST)) != (IFF_UP | IFF_BROADCAST) ||
            if_nametoindex(entry->ifa_name) == last)
            continue;
        last = if_nametoindex(entry->ifa_name);
        report_interface(last);
    }
}

void check_host_policy(const struct config *config, const struct device *devices)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return;
    for (unsigned port = 0; port < config->port_count; port++)
        check_device(&devices[port], all);
    if (config->port_count == 0 && geteuid() == 0)
        check_all_links(all);
    freeifaddrs(all);
}

void check_running_sockets(void)
{
    json_t *names = ctl_instances();
    json_t *name;
    size_t i;

    json_array_foreach (names, i, name) {
        json_t *stats = ctl_ask(json_string_value(name), "stats");
        json_t *socket;
        size_t k;

        json_array_foreach (json_object_get(stats, "sockets"), k, socket)
            if (json_is_string(json_object_get(socket, "reason")))
                report("path", VERDICT_WARNING,
                       "in %s, %s UDP on port %lld goes through the kernel: %s",
                       json_string_value(name),
                       strcmp(text_of(socket, "path"), "kernel") == 0 ? "all" : "some",
                       number_of(socket, "port"), text_of(socket, "reason"));
        json_decref(stats);
    }
    json_decref(names);
}
