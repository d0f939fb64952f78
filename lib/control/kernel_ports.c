/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/kernel_ports.h"

#include "lib/base/poller_request.h"
#include "lib/host/follow.h"
#include "lib/kernel/kernel.h"
#include "poller/engine/devices.h"
#include "poller/engine/instance.h"
#include "wire/ipv6.h"

/* A failed attempt to attach is costly: it may have pinned the whole pool. */
enum { RETRY_MS = 1000 };

static unsigned least_mtu(const struct config *config, unsigned port)
{
    for (unsigned i = 0; i < config->section_count; i++)
        if (config->ports[i].port == port && config->ports[i].addresses[FAMILY_IPV6].count > 0)
            return IPV6_LEAST_MTU;
    return MIN_MTU;
}

/* A sleeper waits on the file that its descriptor had when it went to sleep, and keeps it open. */
static void wake_sleepers(struct shared *shared)
{
    sleepers_wake(&shared->sleepers, WAKE_ALL);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

static void detach(struct shared *shared, struct device *device)
{
    struct engine *engine = shared->engines[0];

    if (engine_lock(engine) < 0)
        return;
    for (unsigned i = 0; i < shared->engine_count; i++)
        port_reap(shared->engines[i], (unsigned)(device->port - shared->ports));
    device->port->attached = false;
    engine_unlock(engine);
    host_read_links(); /* first, so that senders turn to the kernel meanwhile */
    device_detach(device);
    poller_sync_port(device->port->number, -1);
    wake_sleepers(shared);
}

static int attach(struct instance *instance, struct device *device, struct problem *problem)
{
    const struct kernel_link *link = &device->kernel;

    if (instance->service) {
        bool needs_xdp = device->driver == &xdp_driver;

        instance->service->reattach(needs_xdp ? link->index : 0);
        if (needs_xdp && link->details.xdp_program)
            return PROBLEM(
                problem, EBUSY, "device",
                "another XDP program is attached to %s; detach it with \"ip link set %s xdp off\"",
                link->name, link->name);
        return PROBLEM(problem, EPERM, "device", "the daemon starts a new instance to attach to %s",
                       link->name);
    }

    unsigned held = device->buffers_held;
    int result = device_attach(device, problem);

    poller_sync_port(device->port->number, -1);
    instance->free_at_start += held - device->buffers_held;
    return result;
}

struct renumbering {
    int from;
    int to;
};

/* A socket that has chosen one of udpdk's own interfaces stays with it. */
static void renumber(const struct socket *visited, struct socket_owner owner, void *context)
{
    const struct renumbering *change = context;
    struct socket *socket = socket_in_slot(socket_slot(visited));
    struct family_settings *settings = socket->sock->settings.of;

    (void)owner;
    if (socket->sock->binding.device == change->from)
        socket_set_device(socket, change->to);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        if (settings[family].multicast_device == change->from)
            settings[family].multicast_device = change->to;
    socket_invalidate_dsts(socket);
}

/* What a section's interface should now be. */
static struct interface updated(struct interface interface, const struct device *device,
                                const struct port_settings *section)
{
    const struct kernel_link *link = &device->kernel;

    interface.mtu = (uint16_t)(section->mtu ? RTE_MIN(section->mtu, device->mtu) : device->mtu);
    interface.mac = kernel_link_source_mac(device);
    if (!interface.vlan) {
        interface.index = (int)link->index;
        memcpy(interface.name, link->name, sizeof(interface.name));
    }
    return interface;
}

static bool is_outdated(const struct instance *instance, unsigned port)
{
    const struct config *config = &instance->config;

    for (unsigned i = 0; i < config->section_count; i++) {
        const struct interface *old = &instance->shared->interfaces.entries[i];
        struct interface fresh = updated(*old, &instance->devices[port], &config->ports[i]);

        if (old->port == port &&
            (old->mtu != fresh.mtu || old->index != fresh.index ||
             !mac_equal(&old->mac, &fresh.mac) || strcmp(old->name, fresh.name) != 0))
            return true;
    }
    return false;
}

/* Updates the engines' interfaces and the sockets, announces a new MAC, and marks the port
 * attached. */
static void publish(struct instance *instance, unsigned port)
{
    struct shared *shared = instance->shared;
    struct engine *engine = shared->engines[0];
    const struct device *device = &instance->devices[port];
    struct renumbering change = {0};
    bool announces = !device->port->attached;

    if (engine_lock(engine) < 0)
        return;
    for (unsigned i = 0; i < instance->config.section_count; i++) {
        struct interface *interface = &shared->interfaces.entries[i];
        struct interface fresh = updated(*interface, device, &instance->config.ports[i]);

        if (interface->port != port)
            continue;
        if (fresh.index != interface->index && !interface->is_shared)
            change = (struct renumbering){interface->index, fresh.index};
        announces |= !mac_equal(&fresh.mac, &interface->mac);
        *interface = fresh;
    }
    device->port->attached = true;
    path_outdate(&shared->paths);
    if (announces && device->port->link == LINK_UP)
        engine_set_link(engine, port, true);
    engine_unlock(engine);
    if (change.to)
        sockets_visit(renumber, &change);
    host_read_links();
    wake_sleepers(shared);
}

/* Not rate-limited, since the last line in the log must be true. */
static void log_fault(const struct device *device, struct kernel_port *state,
                      const struct problem *problem)
{
    if (strcmp(problem->text, state->fault.text) == 0)
        return;
    state->fault = *problem;
    if (!problem->text[0])
        log_at(UDPDK_LOG_NOTICE, NULL, "port%u runs on %s again", device->index,
               device->kernel.name);
    else
        log_at(UDPDK_LOG_WARNING, NULL, "port%u's link is down%s: %s", device->index,
               device->settings->is_shared ? ", and the kernel carries its UDP" : "",
               problem->text);
}

static void log_limits(const struct device *device, struct kernel_port *state)
{
    const struct kernel_link *link = &device->kernel;
    char master[IF_NAMESIZE];

    if (link->mtu != state->mtu && link->mtu > link->max_mtu && !device->settings->mtu)
        log_notice("%s has an MTU of %u, and port%u's buffers were made for %u; longer "
                   "packets %s",
                   link->name, link->mtu, device->index, link->max_mtu,
                   device->settings->is_shared ? "go through the kernel" : "leave in fragments");
    if (link->details.master && link->details.master != state->master)
        log_notice("%s is a member of %s, and port%u reaches only the hosts on its own link",
                   link->name, kernel_link_master(link, master), device->index);
    state->mtu = link->mtu;
    state->master = link->details.master;
}

void kernel_port_follow(struct instance *instance, unsigned port, struct kernel_port *state)
{
    struct device *device = &instance->devices[port];
    struct problem problem = {0};
    unsigned mtu = least_mtu(&instance->config, port);
    int result = kernel_link_refresh(device, mtu, &problem);

    if (device->port->attached && (result < 0 || !device->driver->is_attached(device))) {
        detach(instance->shared, device);
        /* The cause may be that the interface has gone since. */
        result = result ?: kernel_link_refresh(device, mtu, &problem);
    }
    if (load_relaxed(&instance->shared->failed))
        return;
    if (result == 0 && !device->port->attached) {
        if (state->failed_at && within_ms(clock_now(), state->failed_at, RETRY_MS))
            return;
        result = attach(instance, device, &problem);
        /* If the interface has gone meanwhile, that is the cause to log. */
        state->failed_at =
            result < 0 && kernel_link_refresh(device, mtu, &problem) == 0 ? clock_now() : 0;
    }
    if (result == 0 && (!device->port->attached || device->kernel.mtu != state->mtu ||
                        is_outdated(instance, port)))
        publish(instance, port);
    log_fault(device, state, &problem);
    if (result == 0)
        log_limits(device, state);
}
