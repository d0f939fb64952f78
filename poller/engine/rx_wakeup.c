/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/datapath.h"

#include <pthread.h>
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

bool rx_wakeup_is_possible(const struct shared *shared)
{
    /* A secondary process gets neither interrupts nor the drivers' sockets. */
    return rte_eal_process_type() == RTE_PROC_PRIMARY && !any_port_signals_by(shared, SIGNAL_NONE);
}

bool rx_wakeup_is_reliable(const struct shared *shared)
{
    return !any_port_signals_by(shared, SIGNAL_NONE) &&
           !any_port_signals_by(shared, SIGNAL_INTERRUPT);
}

/* Turns the interrupts on or off. Returns the frames that came before they were on. */
static unsigned switch_interrupts(struct engine *engine, bool on)
{
    const struct shared *shared = engine->shared;
    int cancel_state;

    /* If another thread has the engine, it is the one that polls. */
    if (!engine_try_lock(engine, clock_now()))
        return 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* UIO writes to a file */
    for (unsigned i = 0; i < shared->port_count; i++) {
        if (shared->ports[i].signal != SIGNAL_INTERRUPT)
            continue;
        if (on)
            rte_eth_dev_rx_intr_enable(shared->ports[i].id, engine->queue);
        else
            rte_eth_dev_rx_intr_disable(shared->ports[i].id, engine->queue);
    }
    pthread_setcancelstate(cancel_state, NULL);

    unsigned received = on ? engine_step(engine, STEP_ONCE) : 0;

    engine_unlock(engine);
    return received;
}

bool rx_wakeup_arm(struct engine *engine, struct pollfd *fds)
{
    const struct shared *shared = engine->shared;

    for (unsigned i = 0; i < shared->port_count * PORT_SIGNALS; i++) {
        const int *signals = shared->ports[i / PORT_SIGNALS].signal_fds[engine->queue];

        fds[i] = (struct pollfd){.fd = signals[i % PORT_SIGNALS], .events = POLLIN};
    }
    return rx_wakeup_is_reliable(shared) || switch_interrupts(engine, true) == 0;
}

/* Clears whatever would keep the descriptor ready although the port has been polled. */
static void acknowledge(const struct port *port, const struct pollfd *entry)
{
    if (port->signal == SIGNAL_INTERRUPT && entry->revents) {
        struct rte_epoll_event event;
        int cancel_state;

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        rte_epoll_wait(entry->fd, &event, 1, 0);
        pthread_setcancelstate(cancel_state, NULL);
    } else if (entry->revents & POLLERR) {
        int error;
        socklen_t size = sizeof(error);

        getsockopt(entry->fd, SOL_SOCKET, SO_ERROR, &error, &size);
    }
}

void rx_wakeup_disarm(struct engine *engine, const struct pollfd *fds)
{
    const struct shared *shared = engine->shared;

    for (unsigned i = 0; i < shared->port_count * PORT_SIGNALS; i++)
        acknowledge(&shared->ports[i / PORT_SIGNALS], &fds[i]);
    if (!rx_wakeup_is_reliable(shared))
        switch_interrupts(engine, false);
}
