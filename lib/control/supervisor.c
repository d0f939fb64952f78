/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/supervisor.h"

#include "lib/base/poller_request.h"
#include "lib/base/thread.h"
#include "lib/control/capture.h"
#include "lib/control/kernel_ports.h"
#include "lib/control/server.h"
#include "lib/control/telemetry.h"
#include "lib/fd/doorbells.h"
#include "lib/host/host.h"
#include "lib/kernel/forks.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/engine.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    /* How long datagrams wait for a link's first coming up. Copper NICs negotiate for seconds. */
    LINK_PATIENCE_MS = 10000,
    DRAIN_STEPS = 256,
    DRAIN_PAUSE_US = 100,
    LAST_JOB_PATIENCE_S = 1,
};

enum { FD_STOP, FD_CONTROL, FD_LIFELINE, FD_HOST, FD_DEVICES };

struct supervisor {
    pthread_t thread;
    sem_t has_begun;
    int stop;
    int control;
    void (*_Atomic last_job)(void);
    uint64_t started_at;
    enum link_state links[MAX_PORTS];
    struct kernel_port kernel_ports[MAX_PORTS];
};

static void set_link(struct instance *instance, unsigned port, bool up, bool attached)
{
    struct engine *engine = instance->shared->engines[0];

    instance->supervisor->links[port] = up ? LINK_UP : LINK_DOWN;
    log_info("port%u's link is %s", instance->devices[port].index, up ? "up" : "down");
    if (engine_lock(engine)) {
        instance->shared->ports[port].attached = attached;
        engine_set_link(engine, port, up);
        engine_unlock(engine);
    }
}

/* A peer's last datagrams are still in the rings. Slowly, so that their reader can keep up. */
static void drain(const struct shared *shared)
{
    struct engine *engine = shared->engines[0];

    for (int i = 0; i < DRAIN_STEPS && engine_lock(engine); i++) {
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
        request_sync_links();
        set_link(instance, port, true, true);
    } else {
        drain(instance->shared);
        set_link(instance, port, false, false);
        device->driver->disconnect(device);
        request_sync_links();
    }
}

static void follow_link(struct instance *instance, unsigned port)
{
    struct device *device = &instance->devices[port];
    enum link_state known = instance->supervisor->links[port];
    bool cannot_run = device->driver->kernel_backed && !device->port->attached;
    bool up = !cannot_run && device->driver->link_is_up(device);

    if (up == (known == LINK_UP)) {
        if (known == LINK_STARTING &&
            (cannot_run ||
             !within_ms(clock_now(), instance->supervisor->started_at, LINK_PATIENCE_MS)))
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
    for (unsigned port = 0; port < instance->shared->port_count && !instance->is_trial; port++) {
        if (instance->devices[port].driver->kernel_backed)
            kernel_port_follow(instance, port, &instance->supervisor->kernel_ports[port]);
        follow_link(instance, port);
    }
}

const char *supervisor_link_reason(const struct instance *instance, unsigned port)
{
    const struct driver *driver = instance->devices[port].driver;
    const char *obstacle = instance->supervisor->kernel_ports[port].obstacle.text;

    if (driver->kernel_backed)
        return obstacle[0] ? obstacle : "the interface is down or has no carrier";
    return driver->disconnect ? "no peer is connected" : "the device has no carrier";
}

/* Sleeps until there is news, or it is time to look at the links. */
static void await_news(const struct instance *instance, struct pollfd *fds)
{
    const struct poller *poller = &instance->poller;
    unsigned count = FD_DEVICES;

    fds[FD_STOP] = (struct pollfd){.fd = instance->supervisor->stop, .events = POLLIN};
    fds[FD_CONTROL] = (struct pollfd){.fd = instance->supervisor->control, .events = POLLIN};
    fds[FD_LIFELINE] = (struct pollfd){.fd = poller->kind == POLLER_PROCESS ? poller->lifeline : -1,
                                       .events = POLLRDHUP};
    fds[FD_HOST] = (struct pollfd){.fd = host_news_fd(), .events = POLLIN};
    for (unsigned port = 0; port < instance->shared->port_count; port++) {
        const struct device *device = &instance->devices[port];

        if (device->driver->link_fds)
            count += device->driver->link_fds(device, fds + count);
    }
    poll(fds, count, TIMER_PERIOD_MS);
}

/* engine_lock() fails the instance if a lock's holder never comes back. Sleepers do not call it. */
static void check_engines(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count && !load_relaxed(&shared->failed); i++) {
        struct engine *engine = shared->engines[i];

        if (within_ms(clock_now(), load_relaxed(&engine->polled_at), MS_PER_S) ||
            engine_locked_by_poller(engine))
            continue;
        if (engine_lock(engine))
            engine_unlock(engine);
        else
            readyfds_ring_all();
    }
}

static void *supervise(void *argument)
{
    struct instance *instance = argument;
    struct pollfd fds[FD_DEVICES + MAX_PORTS * DEVICE_MAX_FDS];

    pthread_setname_np(pthread_self(), "udpdk-control");
    forks_begin_serving();
    sem_post(&instance->supervisor->has_begun);
    for (await_news(instance, fds); !fds[FD_STOP].revents; await_news(instance, fds)) {
        if (fds[FD_LIFELINE].revents)
            poller_recover(&instance->poller, instance->shared);
        follow_links(instance);
        host_follow();
        forks_serve();
        check_engines(instance->shared);
        telemetry_keep_socket();
        if (fds[FD_CONTROL].revents)
            control_serve(instance->supervisor->control, instance);
    }
    forks_end_serving();
    capture_stop();
    if (instance->supervisor->last_job)
        instance->supervisor->last_job();
    return NULL;
}

static void discard(struct instance *instance)
{
    close_fd(&instance->supervisor->stop);
    close_fd(&instance->supervisor->control);
    free(instance->supervisor);
    instance->supervisor = NULL;
}

int supervisor_start(struct instance *instance, struct problem *problem)
{
    struct supervisor *supervisor = instance->supervisor = calloc(1, sizeof(*supervisor));

    if (!supervisor)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    supervisor->started_at = clock_now();
    supervisor->control = control_listen(instance->runtime.folder);
    supervisor->stop = eventfd(0, EFD_CLOEXEC);

    int result = supervisor->stop < 0 ? -errno : RTE_MIN(supervisor->control, 0);

    if (result == 0) {
        follow_links(instance);
        sem_init(&supervisor->has_begun, 0, 0);
        result = thread_start(&supervisor->thread, supervise, instance);
    }
    while (result == 0 && sem_wait(&supervisor->has_begun) < 0)
        continue;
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
    doorbell_ring(instance->supervisor->stop);
    pthread_join(instance->supervisor->thread, NULL);
    discard(instance);
}

void supervisor_disown(struct instance *instance)
{
    close_fd(&instance->supervisor->control);
    capture_disown();
}

void supervisor_end_with(struct instance *instance, void (*job)(void))
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LAST_JOB_PATIENCE_S;
    instance->supervisor->last_job = job;
    doorbell_ring(instance->supervisor->stop);
    pthread_timedjoin_np(instance->supervisor->thread, NULL, &deadline);
}
