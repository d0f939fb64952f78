/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/supervisor.h"

#include "lib/base/poller_request.h"
#include "lib/base/thread.h"
#include "lib/control/capture.h"
#include "lib/control/kernel_ports.h"
#include "lib/control/nic_ports.h"
#include "lib/control/server.h"
#include "lib/control/telemetry.h"
#include "lib/fd/doorbells.h"
#include "lib/host/follow.h"
#include "lib/host/host_policy.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/devices.h"
#include "poller/engine/instance.h"

#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    /* How long datagrams wait for a link's first coming up. Copper NICs negotiate for seconds. */
    LINK_TIMEOUT_MS = 10000,
    IDLE_PERIOD_MS = 1000,
    DRAIN_STEPS = 256,
    DRAIN_PAUSE_US = 100,
};

enum { FD_DOORBELL, FD_CONTROL, FD_LIFELINE, FD_HOST, FD_DEVICES };

struct supervisor {
    pthread_t thread;
    int doorbell;
    _Atomic bool is_stopping;
    uint64_t started_at;
    uint64_t frames; /* received and sent, as of the last period */
    enum link_state links[MAX_PORTS];
    struct kernel_port kernel_ports[MAX_PORTS];
    struct nic_port nic_ports[MAX_PORTS];
};

static void set_link(struct instance *instance, unsigned port, bool up, bool attached)
{
    struct engine *engine = instance->shared->engines[0];

    instance->supervisor->links[port] = up ? LINK_UP : LINK_DOWN;
    log_info("port%u's link is %s", instance->devices[port].index, up ? "up" : "down");
    if (engine_lock(engine) == 0) {
        instance->shared->ports[port].attached = attached;
        engine_set_link(engine, port, up);
        engine_unlock(engine);
    }
}

/* A peer's last datagrams are still in the rings. Slowly, so that their reader can keep up. */
static void drain(const struct shared *shared)
{
    struct engine *engine = shared->engines[0];

    for (int i = 0; i < DRAIN_STEPS && engine_lock(engine) == 0; i++) {
        unsigned received = 0;

        for (unsigned k = 0; k < shared->engine_count; k++)
            received += engine_step(shared->engines[k], STEP_ONCE);
        engine_unlock(engine);
        if (received == 0)
            break;
        sleep_us(DRAIN_PAUSE_US);
    }
}

/* For a driver whose queues come and go with the link, in both processes. */
static void follow_connection(struct instance *instance, unsigned port, bool up)
{
    struct device *device = &instance->devices[port];

    if (up) {
        poller_sync_port(port, device->driver->connection(device));
        set_link(instance, port, true, true);
    } else {
        drain(instance->shared);
        set_link(instance, port, false, false);
        device->driver->disconnect(device);
        poller_sync_port(port, -1);
    }
}

static void follow_link(struct instance *instance, unsigned port)
{
    struct device *device = &instance->devices[port];
    enum link_state known = instance->supervisor->links[port];
    bool cannot_run =
        (device->driver->kernel_backed && !device->port->attached) || device->port->is_stopped;
    bool up = !cannot_run && device->driver->link_is_up(device);

    if (up == (known == LINK_UP)) {
        /* Also after port_receive() has doubted that it is down. */
        if (__atomic_load_n(&device->port->link, __ATOMIC_RELAXED) == LINK_STARTING &&
            (cannot_run || known == LINK_DOWN ||
             !within_ms(clock_now(), instance->supervisor->started_at, LINK_TIMEOUT_MS)))
            set_link(instance, port, false, device->port->attached);
    } else if (device->driver->disconnect) {
        follow_connection(instance, port, up);
    } else {
        set_link(instance, port, up, !cannot_run);
    }
}

/* A link that comes up has its addresses announced, so a trial's never does. */
static void follow_links(struct instance *instance)
{
    for (unsigned port = 0; port < instance->shared->port_count && instance->depth != START_TRIAL;
         port++) {
        if (instance->devices[port].driver->kernel_backed)
            kernel_port_follow(instance, port, &instance->supervisor->kernel_ports[port]);
        if (instance->devices[port].driver->is_nic)
            nic_port_follow(instance, port, &instance->supervisor->nic_ports[port]);
        follow_link(instance, port);
    }
}

const char *supervisor_link_reason(const struct instance *instance, unsigned port)
{
    const struct driver *driver = instance->devices[port].driver;
    const char *fault = instance->supervisor->kernel_ports[port].fault.text;

    if (driver->kernel_backed)
        return fault[0] ? fault : "the interface is down or has no carrier";
    if (instance->devices[port].port->is_stopped)
        return "the device is being reset";
    return driver->disconnect ? "no peer is connected" : "the device has no carrier";
}

/*
 * Whether the next look can wait for IDLE_PERIOD_MS: no frame has passed, and netlink announces
 * what matters meanwhile. Nothing announces another driver's link.
 */
static bool is_idle(const struct instance *instance)
{
    const struct shared *shared = instance->shared;
    bool is_announced = !load_relaxed(&shared->sweep_is_due) && !host_policy_needs_timer();
    uint64_t before = instance->supervisor->frames;
    struct engine_stats stats;

    engine_read_stats(shared, &stats);
    instance->supervisor->frames = 0;
    for (unsigned port = 0; port < shared->port_count; port++) {
        instance->supervisor->frames += stats.ports[port].rx_packets + stats.ports[port].tx_packets;
        is_announced &= instance->devices[port].driver->kernel_backed &&
                        instance->supervisor->links[port] == LINK_UP;
    }
    return is_announced && instance->supervisor->frames == before;
}

/* Returns how many descriptors are ready. */
static int wait_for_events(const struct instance *instance, struct pollfd *fds, int timeout_ms)
{
    const struct poller *poller = &instance->poller;
    unsigned count = FD_DEVICES;

    fds[FD_DOORBELL] = (struct pollfd){.fd = instance->supervisor->doorbell, .events = POLLIN};
    fds[FD_CONTROL] = (struct pollfd){.fd = instance->control, .events = POLLIN};
    fds[FD_LIFELINE] = (struct pollfd){.fd = poller->kind == POLLER_PROCESS ? poller->lifeline : -1,
                                       .events = POLLRDHUP};
    fds[FD_HOST] = (struct pollfd){.fd = host_event_fd(), .events = POLLIN};
    for (unsigned port = 0; port < instance->shared->port_count; port++) {
        const struct device *device = &instance->devices[port];

        if (device->driver->link_fds)
            count += device->driver->link_fds(device, fds + count);
    }
    return poll(fds, count, timeout_ms);
}

/* engine_lock() fails the instance if a lock's holder never comes back. Sleepers do not call it. */
static void check_engines(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count && !load_relaxed(&shared->failed); i++) {
        struct engine *engine = shared->engines[i];

        if (within_ms(clock_now(), load_relaxed(&engine->polled_at), MS_PER_S) ||
            engine_holder(engine) != HOLDER_OWNER)
            continue;
        if (engine_lock(engine) == 0)
            engine_unlock(engine);
        else
            readyfds_ring_all();
    }
}

static void replace_poller(struct instance *instance)
{
    poller_bury(&instance->poller, instance->shared);
    nic_ports_repair(instance);
    if (!load_relaxed(&instance->shared->failed))
        poller_replace(&instance->poller, instance->shared, "died");
}

static void *supervise(void *argument)
{
    struct instance *instance = argument;
    struct pollfd fds[FD_DEVICES + MAX_PORTS * DEVICE_MAX_FDS];

    pthread_setname_np(pthread_self(), "udpdk-control");
    for (int timeout_ms = TIMER_PERIOD_MS;;) {
        int events = wait_for_events(instance, fds, timeout_ms);

        if (fds[FD_DOORBELL].revents)
            doorbell_drain(fds[FD_DOORBELL].fd);
        if (atomic_load(&instance->supervisor->is_stopping))
            break;
        if (fds[FD_LIFELINE].revents)
            replace_poller(instance);
        if (load_relaxed(&instance->shared->sweep_is_due))
            engine_recover(instance->shared, false);
        follow_links(instance);
        events += host_handle_events();
        check_engines(instance->shared);
        if (instance->service && load_relaxed(&instance->shared->failed))
            instance->service->restart();
        telemetry_keep_socket();
        if (fds[FD_CONTROL].revents)
            control_serve(instance->control, instance);
        timeout_ms = is_idle(instance) && events == 0 ? IDLE_PERIOD_MS : TIMER_PERIOD_MS;
    }
    capture_stop();
    return NULL;
}

static void discard(struct instance *instance)
{
    close_fd(&instance->supervisor->doorbell);
    free(instance->supervisor);
    instance->supervisor = NULL;
}

int supervisor_start(struct instance *instance, struct problem *problem)
{
    struct supervisor *supervisor = instance->supervisor = calloc(1, sizeof(*supervisor));

    if (!supervisor)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    supervisor->started_at = clock_now();
    supervisor->doorbell = eventfd(0, EFD_CLOEXEC);

    int result = supervisor->doorbell < 0 ? -errno : 0;

    if (result == 0) {
        follow_links(instance);
        result = thread_start(&supervisor->thread, supervise, instance);
    }
    if (result == 0)
        return 0;
    discard(instance);
    return PROBLEM(problem, -result, NULL, "cannot start the control thread (%s); check ulimit -a",
                   strerror(-result));
}

void supervisor_stop(struct instance *instance)
{
    if (!instance->supervisor)
        return;
    atomic_store(&instance->supervisor->is_stopping, true);
    doorbell_ring(instance->supervisor->doorbell);
    pthread_join(instance->supervisor->thread, NULL);
    poller_forget_connections();
    discard(instance);
}
