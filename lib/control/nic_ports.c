/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/nic_ports.h"

#include "lib/base/spawn.h"
#include "poller/engine/devices.h"
#include "poller/engine/instance.h"

enum { RETRY_MS = 1000 };

static void detach(struct shared *shared, struct port *port)
{
    if (engine_lock(shared->engines[0]) < 0)
        return;
    port->attached = false;
    port->is_stopped = true;
    engine_unlock(shared->engines[0]);
}

static void attach(struct shared *shared, struct port *port, const struct mac_address *mac)
{
    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (struct interface *each = shared->interfaces.entries;
         each < shared->interfaces.entries + shared->interfaces.count; each++)
        if (each->port == port->number && !each->is_overlay)
            each->mac = *mac;
    port->attached = true;
    port->is_stopped = false;
    engine_unlock(shared->engines[0]);
}

/* A secondary process learns of a port's queues only at its start. It dies outside any driver. */
static void restart_poller(struct instance *instance)
{
    struct poller *poller = &instance->poller;
    struct shared *shared = instance->shared;

    if (poller->kind != POLLER_PROCESS || engine_lock(shared->engines[0]) < 0)
        return;
    kill_poller(poller->pid, poller->lifeline);
    engine_unlock(shared->engines[0]);
    poller_bury(poller, shared);
    poller_replace(poller, shared, "was ended");
}

static void reset(struct instance *instance, struct device *device, struct nic_port *state)
{
    struct problem problem = {0};
    struct mac_address mac;
    bool is_first = !state->failed_at;

    state->failed_at = device_reset(device, &mac, &problem) < 0 ? clock_now() : 0;
    if (state->failed_at) {
        if (is_first)
            log_warning("port%u: %s; udpdk tries again each second", device->index, problem.text);
        return;
    }
    restart_poller(instance);
    attach(instance->shared, device->port, &mac);
    log_at(UDPDK_LOG_NOTICE, NULL, "port%u runs again", device->index);
}

static void follow_filters(struct shared *shared, struct device *device)
{
    struct multicast_list wanted;

    if (engine_lock_one(shared->engines[0]) < 0)
        return;
    nic_filters_list(&shared->interfaces, &shared->groups, device->port->number, &wanted);
    engine_unlock(shared->engines[0]);
    nic_filters_apply(device, &shared->interfaces, &wanted);
}

void nic_port_follow(struct instance *instance, unsigned port, struct nic_port *state)
{
    struct device *device = &instance->devices[port];

    /* The link's state is recorded before the reset, which the next call makes. */
    if (atomic_exchange(&device->nic.needs_reset, false) && device->port->attached) {
        log_at(UDPDK_LOG_WARNING, NULL, "port%u's device has been reset", device->index);
        detach(instance->shared, device->port);
    } else if (device->port->is_stopped &&
               !(state->failed_at && within_ms(clock_now(), state->failed_at, RETRY_MS))) {
        reset(instance, device, state);
    }
    if (device->port->attached) {
        follow_filters(instance->shared, device);
        nic_drops_collect();
    }
}

void nic_ports_repair(struct instance *instance)
{
    struct shared *shared = instance->shared;
    uint32_t ports = 0;

    if (engine_lock(shared->engines[0]) < 0)
        return;
    for (unsigned port = 0; port < shared->port_count; port++)
        if (shared->ports[port].needs_restart)
            ports |= 1U << port;
    for (uint32_t left = ports; left; left &= left - 1)
        nic_pause(&instance->devices[__builtin_ctz(left)]);
    if (ports) {
        shared->sweep_counts_drops = true;
        engine_sweep(shared);
    }
    for (uint32_t left = ports; left; left &= left - 1)
        nic_resume(&instance->devices[__builtin_ctz(left)]);
    engine_unlock(shared->engines[0]);
}
