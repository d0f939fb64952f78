/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/telemetry.h"

#include "poller/base/dpdk.h"
#include "poller/base/log.h"
#include "poller/base/runtime.h"
#include "poller/base/unix_socket.h"

#include <errno.h>
#include <limits.h>
#include <rte_eal.h>
#include <rte_telemetry.h>
#include <rte_version.h>
#include <stdlib.h>
#include <unistd.h>

#define SOCKET_NAME "dpdk_telemetry.v2"

static char socket_path[PATH_MAX];
static char spare_path[PATH_MAX]; /* another name of the same socket, or empty */

bool telemetry_is_possible(const char *name)
{
    char folder[PATH_MAX + NAME_MAX];

    return runtime_make_dpdk_folder(name, folder) == 0 &&
           strlen(folder) + sizeof("/" SOCKET_NAME) < sizeof((struct sockaddr_un){0}.sun_path);
}

static int report_counters(const char *command, const char *parameters, struct rte_tel_data *reply)
{
    struct udpdk_counter *counters = calloc(RTE_TEL_MAX_DICT_ENTRIES, sizeof(*counters));
    int count = counters ? udpdk_counters(counters, RTE_TEL_MAX_DICT_ENTRIES) : -1;

    (void)command;
    (void)parameters;
    dpdk.rte_tel_data_start_dict(reply);
    for (int i = 0; i < count && i < RTE_TEL_MAX_DICT_ENTRIES; i++)
        dpdk.rte_tel_data_add_dict_uint(reply, counters[i].name, counters[i].value);
    free(counters);
    return count < 0 ? -1 : 0;
}

void telemetry_start(bool is_ours)
{
    static bool is_registered;

    if (!is_registered)
        dpdk.rte_telemetry_register_cmd("/udpdk/counters", report_counters,
                                        "Returns udpdk's counters. Takes no parameters");
    is_registered = true;
    snprintf(socket_path, sizeof(socket_path), "%s/" SOCKET_NAME, dpdk.rte_eal_get_runtime_dir());
    snprintf(spare_path, sizeof(spare_path), "%s/.telemetry", dpdk.rte_eal_get_runtime_dir());
    if (!is_ours || link(socket_path, spare_path) < 0)
        spare_path[0] = '\0';
}

void telemetry_keep_socket(void)
{
    if (spare_path[0] && link(spare_path, socket_path) < 0 && errno != EEXIST)
        spare_path[0] = '\0';
}
