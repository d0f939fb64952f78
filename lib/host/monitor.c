/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/monitor.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void monitor_set_request(struct monitor *monitor, const struct monitor_request *request)
{
    monitor->is_request_new |= memcmp(request, &monitor->command.request, sizeof(*request)) != 0;
    monitor->command.request = *request;
}

void monitor_add_flow(struct monitor *monitor, const struct host_flow *flow)
{
    monitor->command.flows[monitor->command.count++] = *flow;
    if (monitor->command.count == COMMAND_FLOWS)
        monitor_flush(monitor);
}

void monitor_add_neighbour(struct monitor *monitor, int index, const struct ip_address *address)
{
    monitor->command.neighbour = (struct monitor_neighbour){*address, index};
    monitor_flush(monitor);
}

bool monitor_set_client(struct monitor *monitor, unsigned number, pid_t pid)
{
    monitor->command.client = (struct monitor_client){number, pid};
    return monitor_flush(monitor);
}

/* A message this short is sent whole or not at all. Unsent flows are queued again next epoch. */
bool monitor_flush(struct monitor *monitor)
{
    struct monitor_command *command = &monitor->command;
    size_t size =
        offsetof(struct monitor_command, flows) + command->count * sizeof(*command->flows);

    bool is_sent =
        (command->count > 0 || command->neighbour.index || command->client.number ||
         monitor->is_request_new) &&
        syscall(SYS_sendto, monitor->fd, command, size, MSG_NOSIGNAL | MSG_DONTWAIT, NULL, 0) > 0;

    monitor->is_request_new &= !is_sent;
    command->count = 0;
    command->neighbour.index = 0;
    command->client.number = 0;
    return is_sent;
}

static int receive(int fd, void *bytes, size_t size)
{
    for (ssize_t got; size > 0; size -= (size_t)got, bytes = (char *)bytes + got)
        if ((got = TEMP_FAILURE_RETRY(recv(fd, bytes, size, 0))) <= 0)
            return -EPIPE;
    return 0;
}

int monitor_receive(const struct monitor *monitor, struct monitor_message *message,
                    struct monitor_report *report)
{
    int result = receive(monitor->fd, message, sizeof(*message));

    return result == 0 && message->type == MONITOR_REPORT
               ? receive(monitor->fd, report, sizeof(*report))
               : result;
}
