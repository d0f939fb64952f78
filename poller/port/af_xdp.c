/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/af_xdp.h"

#include "poller/clock.h"
#include "poller/port/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <rte_ether.h>
#include <sys/un.h>
#include <unistd.h>
#include <xdp/libxdp.h>

enum {
    FRAME_OVERHEAD = XDP_PACKET_HEADROOM + RTE_ETHER_HDR_LEN,
    /* The kernel frees a queue some time after its socket has closed. */
    QUEUE_RELEASE_MS = 100,
};

/* When this process last closed such a socket. Any other's is gone by the time an EAL starts. */
static uint64_t released_at_ns;

static bool quietened;
static libbpf_print_fn_t host_bpf_printer;
static libxdp_print_fn_t host_xdp_printer;

static __attribute__((format(printf, 2, 0))) int print_bpf(enum libbpf_print_level level,
                                                           const char *format, va_list arguments)
{
    if (level != LIBBPF_DEBUG)
        log_from_library(format, arguments);
    return 0;
}

static __attribute__((format(printf, 2, 0))) int print_xdp(enum libxdp_print_level level,
                                                           const char *format, va_list arguments)
{
    if (level != LIBXDP_DEBUG)
        log_from_library(format, arguments);
    return 0;
}

/* Both libraries write to standard error even when all is well. */
static void quieten_libraries(bool quiet)
{
    if (quiet == quietened)
        return;
    quietened = quiet;
    host_bpf_printer = libbpf_set_print(quiet ? print_bpf : host_bpf_printer);
    host_xdp_printer = libxdp_set_print(quiet ? print_xdp : host_xdp_printer);
}

/*
 * A start that fails in the driver detaches the interface's XDP program, even if another instance
 * is using it. An abstract socket name belongs to a network namespace and dies with its process.
 */
static int claim_interface(const struct kernel_link *link, struct problem *problem)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "udpdk-xdp-%u", link->index);
    if (bind(link->control, (struct sockaddr *)&name, sizeof(name)) == 0)
        return 0;
    return PROBLEM(problem, EBUSY, "device",
                   "another udpdk port has %s; stop that one, or choose another interface",
                   link->name);
}

/* What a killed instance leaves attached is libxdp's own, and is used again. */
static int check_attached_program(const struct kernel_link *link, struct problem *problem)
{
    struct bpf_prog_info program = {0};
    uint32_t size = sizeof(program);
    uint32_t id = 0;

    if (bpf_xdp_query_id((int)link->index, 0, &id) < 0 || id == 0)
        return 0;

    int fd = bpf_prog_get_fd_by_id(id);

    if (fd >= 0) {
        bpf_obj_get_info_by_fd(fd, &program, &size);
        close(fd);
    }
    if (strcmp(program.name, "xsk_def_prog") == 0 || strcmp(program.name, "xdp_dispatcher") == 0)
        return 0;
    return PROBLEM(
        problem, EBUSY, "device",
        "XDP program %u is attached to %s; detach it with \"ip link set %s xdp off\", or "
        "use packet:%s",
        id, link->name, link->name, link->name);
}

int af_xdp_prepare(struct device *device, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned overhead = FRAME_OVERHEAD + (device->settings->has_vlans ? RTE_VLAN_HLEN : 0);
    int result = kernel_link_prepare(device, AF_XDP, AF_XDP_MAX_FRAME_ROOM - overhead, problem);

    if (result == 0)
        result = claim_interface(link, problem);
    if (result == 0)
        result = check_attached_program(link, problem);
    if (result < 0)
        return result;

    device->frame_room =
        (uint16_t)RTE_MAX(RTE_ALIGN_CEIL(link->mtu + overhead, RTE_CACHE_LINE_SIZE),
                          (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    /* Busy polling is a system call for each look at the port, and a veth has nothing to poll. */
    if (device->target)
        snprintf(device->devargs, sizeof(device->devargs), "net_af_xdp_udpdk%u,iface=%s%s",
                 device->index, link->name, kernel_link_is_veth(link) ? ",busy_budget=0" : "");
    return 0;
}

void af_xdp_opening(struct device *device)
{
    if (clock_monotonic_ns() - released_at_ns < (uint64_t)QUEUE_RELEASE_MS * US_PER_MS * NS_PER_US)
        sleep_us((uint64_t)QUEUE_RELEASE_MS * US_PER_MS);
    quieten_libraries(true);
    kernel_link_opening(device);
}

int af_xdp_started(struct device *device, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;
    unsigned queues = kernel_link_queues(link);

    quieten_libraries(false);
    if (queues > 1)
        log_line("%s has %u receive queues and only the first is read; run \"ethtool -L %s "
                 "combined 1\"",
                 link->name, queues, link->name);
    return kernel_link_started(device, problem);
}

void af_xdp_closing(struct device *device)
{
    (void)device;
    quieten_libraries(true);
}

void af_xdp_release(struct device *device)
{
    quieten_libraries(false);
    if (device->kernel.socket >= 0)
        released_at_ns = clock_monotonic_ns();
    kernel_link_release(device);
}
