/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/datapath.h"

#include "poller/base/dpdk.h"
#include "poller/port/files.h"

#include <pthread.h>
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
    /* Only the primary process gets interrupts. */
    return !any_port_signals_by(shared, SIGNAL_NONE) &&
           (this_holder == HOLDER_OWNER || !any_port_signals_by(shared, SIGNAL_INTERRUPT));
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

    /*
     * If another thread has the engine, it is the one that polls. But an interrupt that has fired
     * must be masked: until then, ice writes no lone descriptor back.
     */
    if (!engine_try_lock(engine, clock_now()) && (on || engine_lock_one(engine) < 0))
        return 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* UIO writes to a file */
    for (unsigned i = 0; i < shared->port_count; i++) {
        if (shared->ports[i].signal != SIGNAL_INTERRUPT || !shared->ports[i].attached)
            continue;
        (on ? dpdk.rte_eth_dev_rx_intr_enable
            : dpdk.rte_eth_dev_rx_intr_disable)(shared->ports[i].id, engine->queue);
    }
    pthread_setcancelstate(cancel_state, NULL);

    unsigned received = on ? engine_step(engine, STEP_ONCE) : 0;

    engine_unlock(engine);
    return received;
}

/* The engine's descriptor at that index, counting PORT_SIGNALS for each port, or -1. */
static int signal_of(const struct engine *engine, unsigned index)
{
    const struct port_files *files = &port_files[index / PORT_SIGNALS];

    return index % PORT_SIGNALS < load_acquire(&files->signal_count)
               ? load_relaxed(&files->signals[engine->queue][index % PORT_SIGNALS])
               : -1;
}

bool rx_wakeup_arm(struct engine *engine, struct pollfd *fds)
{
    const struct shared *shared = engine->shared;

    /* Whoever closes one of these then wakes the sleepers, so a number that is stale does no harm.
     */
    for (unsigned i = 0; i < shared->port_count * PORT_SIGNALS; i++)
        fds[i] = (struct pollfd){.fd = signal_of(engine, i), .events = POLLIN};
    return rx_wakeup_is_reliable(shared) || switch_interrupts(engine, true) == 0;
}

/* Clears whatever would keep the descriptor ready although the port has been polled. */
static void acknowledge(const struct port *port, const struct pollfd *entry)
{
    if (port->signal == SIGNAL_INTERRUPT) {
        int cancel_state;

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        dpdk.rte_epoll_wait(entry->fd, &(struct rte_epoll_event){0}, 1, 0);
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
        if (fds[i].revents && fds[i].fd == signal_of(engine, i))
            acknowledge(&shared->ports[i / PORT_SIGNALS], &fds[i]);
    if (!rx_wakeup_is_reliable(shared))
        switch_interrupts(engine, false);
}
