/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/attachment.h"

#include "poller/base/unix_socket.h"
#include "poller/port/kernel.h"

#include <fcntl.h>
#include <unistd.h>

/* Sleepers read a signal's number without a lock, so it stays, and only its file changes. */
void attachment_set_signal(const struct device *device, unsigned engine, unsigned signal, int fd)
{
    dup3(fd, device->kernel.signals[engine][signal], O_CLOEXEC);
}

int attachment_open(struct device *device, unsigned signals, struct problem *problem)
{
    struct kernel_link *link = &device->kernel;
    struct port *port = device->port;

    for (unsigned i = 0; i < device->settings->queues * signals; i++) {
        int fd = link->signals[i / signals][i % signals] = fcntl(link->control, F_DUPFD_CLOEXEC, 0);

        if (fd < 0)
            return PROBLEM(problem, errno, NULL, "cannot make a descriptor (%s); raise ulimit -n",
                           strerror(errno));
    }
    memcpy(port->signal_fds, link->signals, sizeof(link->signals));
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
    for (unsigned engine = 0; engine < MAX_ENGINES; engine++)
        for (unsigned i = 0; i < PORT_SIGNALS && link->signals[engine][i] >= 0; i++)
            attachment_set_signal(device, engine, i, link->control);
    close_fd(&link->promiscuity);
    if (device->driver->detach)
        device->driver->detach(device);
}
