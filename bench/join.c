/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: udpdk-join CONFIGURATION PEER-ADDRESS:PORT
 *
 * Joins a running instance, and sends one datagram. Prints, as JSON, how long that took, and how
 * much private memory and page tables the process has gained.
 */
#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <stdlib.h>
#include <string.h>
#include <udpdk/udpdk.h>

static long private_kb(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    long total = 0;

    while (status && fgets(line, sizeof(line), status))
        if (strstr(line, "RssAnon:") || strstr(line, "VmPTE:"))
            total += strtol(strchr(line, ':') + 1, NULL, 10);
    if (status)
        fclose(status);
    return total;
}

int main(int argc, char *argv[])
{
    struct sockaddr_in peer = {.sin_family = AF_INET};

    if (argc != 3)
        usage_error("needs a configuration and a peer");
    parse_address("the peer", argv[2], &peer);

    long before_kb = private_kb();
    uint64_t started_at = now_ns();

    if (udpdk_init_file(argv[1]) < 0 || udpdk_sendto(udpdk_socket(AF_INET, SOCK_DGRAM, 0), "", 0, 0,
                                                     (struct sockaddr *)&peer, sizeof(peer)) < 0) {
        complain("cannot send: %m");
        return EXIT_FAILURE;
    }

    double ms = (double)(now_ns() - started_at) / 1e6;

    print_json(stdout, json_pack("{s:f, s:f}", "ms", ms, "megabytes",
                                 (double)(private_kb() - before_kb) * 1024 / 1e6));
    udpdk_cleanup();
    return EXIT_SUCCESS;
}
