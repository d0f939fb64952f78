/* SPDX-License-Identifier: BSD-3-Clause */
/* As a plugin, it leaves a secondary process without burst functions, as gve does in DPDK 22.11. */
#include <rte_ethdev.h>

static int unset_bursts(uint16_t port, enum rte_eth_event_type event, void *unused, void *result)
{
    (void)event;
    (void)unused;
    (void)result;
    if (rte_eal_process_type() == RTE_PROC_SECONDARY)
        rte_eth_fp_ops[port].rx_pkt_burst = NULL;
    return 0;
}

/* Registering needs DPDK's heap, so it waits for the bus to log that it is about to probe. */
static ssize_t on_log(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    if (memmem(text, size, "Search driver", strlen("Search driver")))
        rte_eth_dev_callback_register(RTE_ETH_ALL, RTE_ETH_EVENT_NEW, unset_bursts, NULL);
    return (ssize_t)size;
}

RTE_INIT(follow_the_log)
{
    rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_log}));
}
