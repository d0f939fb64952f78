/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/watch.h"

#include <poll.h>
#include <rte_epoll.h>
#include <rte_ethdev.h>
#include <sys/socket.h>

static bool any_port_signals_by(const struct shared *shared, enum port_signal signal)
{
    for (unsigned i = 0; i < shared->port_count; i++)
        if (shared->ports[i].signal == signal)
            return true;
    return false;
}

bool watch_is_possible(const struct shared *shared)
{
    /* A secondary process gets neither interrupts nor the drivers' sockets. */
    return rte_eal_process_type() == RTE_PROC_PRIMARY && !any_port_signals_by(shared, SIGNAL_NONE);
}

bool watch_is_reliable(const struct shared *shared)
{
    return !any_port_signals_by(shared, SIGNAL_NONE) &&
           !any_port_signals_by(shared, SIGNAL_INTERRUPT);
}

/* Turns the interrupts on or off. Returns the frames that came before they were on. */
static unsigned switch_interrupts(struct engine *engine, bool on)
{
    const struct shared *shared = engine->shared;

    /* If another thread has the engine, it is the one that polls. */
    if (!engine_try_lock(engine, clock_now()))
        return 0;
    for (unsigned i = 0; i < shared->port_count; i++) {
        if (shared->ports[i].signal != SIGNAL_INTERRUPT)
            continue;
        if (on)
            rte_eth_dev_rx_intr_enable(shared->ports[i].id, engine->queue);
        else
            rte_eth_dev_rx_intr_disable(shared->ports[i].id, engine->queue);
    }

    unsigned received = on ? engine_step(engine, STEP_ONCE) : 0;

    engine_unlock(engine);
    return received;
}

/* Clears whatever would keep the descriptor ready although the port has been polled. */
static void acknowledge(const struct port *port, short events)
{
    if (port->signal == SIGNAL_INTERRUPT && events) {
        struct rte_epoll_event event;

        rte_epoll_wait(port->signal_fd, &event, 1, 0);
    } else if (events & POLLERR) {
        int error;
        socklen_t size = sizeof(error);

        getsockopt(port->signal_fd, SOL_SOCKET, SO_ERROR, &error, &size);
    }
}

static int sleep_on(const struct shared *shared, unsigned ports, int bell, uint64_t timeout_ns)
{
    struct pollfd fds[MAX_PORTS + 1];
    struct timespec timeout = timespec_from_ns(timeout_ns);

    for (unsigned i = 0; i < ports; i++)
        fds[i] = (struct pollfd){.fd = shared->ports[i].signal_fd, .events = POLLIN};
    fds[ports] = (struct pollfd){.fd = bell, .events = POLLIN};

    if (ppoll(fds, ports + 1, &timeout, NULL) < 0)
        return errno == EINTR ? -EINTR : 0;
    for (unsigned i = 0; i < ports; i++)
        acknowledge(&shared->ports[i], fds[i].revents);
    if (fds[ports].revents)
        bell_silence(bell);
    return 0;
}

int watch_sleep(struct engine *engine, bool on_ports, int bell, uint64_t timeout_ns)
{
    const struct shared *shared = engine->shared;
    int result = 0;

    if (!on_ports || watch_is_reliable(shared))
        return sleep_on(shared, on_ports ? shared->port_count : 0, bell, timeout_ns);

    if (switch_interrupts(engine, true) == 0)
        result = sleep_on(shared, shared->port_count, bell, timeout_ns);
    switch_interrupts(engine, false);
    return result;
}
