/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/attachment.h"

#include "poller/base/unix_socket.h"
#include "poller/port/kernel.h"

#include <fcntl.h>
#include <unistd.h>

/* Sleepers read a signal's number without a lock, so it stays, and only its file changes. */
void attachment_set_signal(const struct device *device, unsigned engine, int fd)
{
    dup3(fd, device->kernel.signals[engine], O_CLOEXEC);
}

int attachment_open(struct device *device, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    struct port *port = device->port;

    for (; link->signal_count < device->settings->queues; link->signal_count++) {
        int fd = fcntl(link->control, F_DUPFD_CLOEXEC, 0);

        if (fd < 0)
            return PROBLEM(problem, errno, NULL, "cannot make a descriptor (%s); raise ulimit -n",
                           strerror(errno));
        port->signal_fds[link->signal_count] = link->signals[link->signal_count] = fd;
    }
    port->signal = SIGNAL_SOCKET;
    if (!kernel_link_is_bypassed(device))
        return attachment_take(device, problem);
    port->attached = false;
    return 0;
}

int attachment_take(struct device *device, struct problem *problem)
{
    int result = device->driver->attach(device, problem);

    if (result == 0 && !device->settings->is_shared)
        result = kernel_link_open_filter(device, problem);
    if (result < 0)
        attachment_drop(device);
    return result;
}

void attachment_drop(struct device *device)
{
    struct kernel_link *link = &device->kernel;

    /* That socket never becomes readable. */
    for (unsigned engine = 0; engine < link->signal_count; engine++)
        attachment_set_signal(device, engine, link->control);
    close_fd(&link->promiscuity);
    if (device->driver->detach)
        device->driver->detach(device);
}
