/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * judge INTERFACE: surveys the host's policy as udpdk-monitor does. Then, for each line
 * "ADDRESS PORT PEER PORT", it prints why the kernel must carry that flow, or "-".
 */
#include "lib/monitor/cgroups.h"
#include "lib/monitor/survey.h"
#include "wire/address.h"

#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct monitor_report report;

static void read_address(const char *text, __u64 halves[2])
{
    enum ip_family family = strchr(text, ':') ? FAMILY_IPV6 : FAMILY_IPV4;
    struct in6_addr bytes;

    if (inet_pton(family == FAMILY_IPV4 ? AF_INET : AF_INET6, text, &bytes) != 1)
        exit(EXIT_FAILURE);

    struct ip_address address = ip_read(family, &bytes);

    halves[0] = be64toh(address.high);
    halves[1] = be64toh(address.low);
}

int main(int argc, char **argv)
{
    char local[INET6_ADDRSTRLEN];
    char peer[INET6_ADDRSTRLEN];
    struct host_flow flow;

    report.request.indexes[0] = argc == 2 ? if_nametoindex(argv[1]) : 0;
    cgroups_follow(0, getpid());
    survey(&report);
    while (scanf("%45s %hu %45s %hu", local, &flow.port, peer, &flow.peer_port) == 4) {
        read_address(local, flow.local);
        read_address(peer, flow.peer);

        unsigned reason = host_table_reason(report.tables, &flow);

        puts(reason == REASON_NONE        ? "-"
             : reason < FIRST_TEXT_REASON ? "?"
                                          : report.reasons[reason]);
    }
    return EXIT_SUCCESS;
}
