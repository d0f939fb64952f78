/* SPDX-License-Identifier: BSD-3-Clause */
/* Preloaded, it has SIGUSR2 announce a reset of the port, as a VF's driver does for its PF's. */
#include <rte_ethdev.h>
#include <signal.h>

#define EXPORTED __attribute__((visibility("default")))

static rte_eth_dev_cb_fn on_reset;
static void *argument;

static void announce(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it sets a flag */
    on_reset(0, RTE_ETH_EVENT_INTR_RESET, argument, NULL);
}

EXPORTED int rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
                                           rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
    (void)port_id;
    if (event == RTE_ETH_EVENT_INTR_RESET) {
        on_reset = cb_fn;
        argument = cb_arg;
        signal(SIGUSR2, announce);
    }
    return 0;
}

/* The queues are then set up anew, at other addresses. */
EXPORTED int rte_eth_dev_reset(uint16_t port_id)
{
    return rte_eth_dev_stop(port_id);
}
