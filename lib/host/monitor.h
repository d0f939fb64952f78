/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's end of the socket to udpdk-monitor. The caller serializes all but receiving. */
#pragma once

#include "lib/monitor/report.h"

#include <stdbool.h>
#include <sys/types.h>

struct monitor {
    int fd;
    bool is_request_new; /* the monitor has yet to get `command.request` */
    struct monitor_command command;
};

void monitor_set_request(struct monitor *monitor, const struct monitor_request *request);

/* Queues a flow for conntrack. */
void monitor_add_flow(struct monitor *monitor, const struct host_flow *flow);

/* These two send at once, with what is queued. */
void monitor_add_neighbour(struct monitor *monitor, int index, const struct ip_address *address);
bool monitor_set_client(struct monitor *monitor, unsigned number, pid_t pid);

/* Sends a new request and the queued flows, and returns whether it has. Never waits. */
bool monitor_flush(struct monitor *monitor);

/* Waits for a message, and for its report if it has one. -EPIPE if the monitor has ended. */
int monitor_receive(const struct monitor *monitor, struct monitor_message *message,
                    struct monitor_report *report);
