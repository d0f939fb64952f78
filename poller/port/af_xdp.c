/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/af_xdp.h"

#include "poller/clock.h"
#include "poller/port/kernel.h"
#include "poller/port/xdp/xdp.h"

/* The kernel frees a queue some time after its socket has closed. */
enum { QUEUE_RELEASE_MS = 100 };

/* When this process last closed such a socket. Any other's is gone by the time an EAL starts. */
static uint64_t released_at_ns;

int af_xdp_prepare(struct device *device, struct problem *problem)
{
    int result = xdp_claim(device, problem);

    if (result == 0 && device->settings->queues > 1)
        return PROBLEM(problem, EINVAL, "queues",
                       "net_af_xdp is used with one; for more, write xdp:%s", device->kernel.name);
    /* Copy mode, as in xdp/queues.c, unless the string itself asks otherwise. */
    if (!strstr(device->settings->device, ",force_copy="))
        snprintf(device->devargs, sizeof(device->devargs), "%s,force_copy=1",
                 device->settings->device);
    return result;
}

void af_xdp_opening(struct device *device)
{
    if (clock_monotonic_ns() - released_at_ns < (uint64_t)QUEUE_RELEASE_MS * US_PER_MS * NS_PER_US)
        sleep_us((uint64_t)QUEUE_RELEASE_MS * US_PER_MS);
    program_quieten_libraries(true);
    kernel_link_opening(device);
}

int af_xdp_started(struct device *device, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned queues = kernel_link_queues(link).receiving;

    program_mark_drivers(link);
    program_quieten_libraries(false);
    if (queues > 1)
        log_warning("%s has %u receive queues and only the first is read; write xdp:%s", link->name,
                    queues, link->name);
    return kernel_link_started(device, problem);
}

void af_xdp_closing(struct device *device)
{
    (void)device;
    program_quieten_libraries(true);
}

void af_xdp_release(struct device *device)
{
    program_quieten_libraries(false);
    if (device->kernel.socket_count > 0)
        released_at_ns = clock_monotonic_ns();
    kernel_link_release(device);
}
