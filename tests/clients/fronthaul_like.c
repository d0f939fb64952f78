/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A module that starts DPDK as it is loaded, with the calls of the O-RAN fronthaul library: an EAL
 * that must be the primary, with hugepages of its own; a pool; timers; and a device probed later.
 */
#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_timer.h>

static void require(bool holds)
{
    if (!holds)
        rte_panic("the fronthaul has not started\n");
}

static __attribute__((constructor)) void start(void)
{
    enum { BUFFERS = 1023, DESCRIPTORS = 64 };
    static char *arguments[] = {"wls_0",
                                "-c0x1",
                                "-n2",
                                "--iova-mode=va",
                                "--socket-mem=32",
                                "--socket-limit=64",
                                "--proc-type=auto",
                                "--file-prefix",
                                "wls_0",
                                "-a0000:00:00.0"};
    struct rte_mbuf *frame;

    require(rte_eal_init(RTE_DIM(arguments), arguments) >= 0);
    require(rte_eal_process_type() == RTE_PROC_PRIMARY && rte_eth_dev_count_avail() == 0);

    struct rte_mempool *pool = rte_pktmbuf_pool_create("fronthaul", BUFFERS, 0, 0,
                                                       RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    require(pool && rte_timer_subsystem_init() == 0 && rte_dev_probe("net_null0") == 0);
    require(rte_eth_dev_configure(0, 1, 0, &(struct rte_eth_conf){0}) == 0 &&
            rte_eth_rx_queue_setup(0, 0, DESCRIPTORS, SOCKET_ID_ANY, NULL, pool) == 0 &&
            rte_eth_dev_start(0) == 0 && rte_eth_rx_burst(0, 0, &frame, 1) == 1);
    fputs("the fronthaul runs\n", stderr);
}
