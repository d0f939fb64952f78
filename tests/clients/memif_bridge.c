/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: memif_bridge IFACE EAL-ARGUMENT...
 *
 * Copies frames between a kernel interface and the memif port that the EAL's arguments make, until
 * it is killed. This puts the kernel on the link of an instance whose poller is a process.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <rte_ethdev.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum { PORT = 0, BURST = 32, BUFFERS = 1023, DESCRIPTORS = 1024, IDLE_NS = 50000 };

static int open_interface(const char *name)
{
    struct sockaddr_ll link = {AF_PACKET, htons(ETH_P_ALL),
                               .sll_ifindex = (int)if_nametoindex(name)};
    int fd = socket(AF_PACKET, SOCK_RAW, 0);

    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){16 << 20}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&link, sizeof(link)) < 0)
        rte_exit(EXIT_FAILURE, "cannot open %s\n", name);
    return fd;
}

static struct rte_mempool *start_port(void)
{
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("bridge", BUFFERS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    if (!pool || rte_eth_dev_configure(PORT, 1, 1, &(struct rte_eth_conf){0}) < 0 ||
        rte_eth_rx_queue_setup(PORT, 0, DESCRIPTORS, 0, NULL, pool) < 0 ||
        rte_eth_tx_queue_setup(PORT, 0, DESCRIPTORS, 0, NULL) < 0 || rte_eth_dev_start(PORT) < 0)
        rte_exit(EXIT_FAILURE, "cannot start the port\n");
    return pool;
}

static unsigned copy_to_kernel(int fd)
{
    struct rte_mbuf *frames[BURST];
    unsigned count = rte_eth_rx_burst(PORT, 0, frames, BURST);

    for (unsigned i = 0; i < count; i++)
        if (send(fd, rte_pktmbuf_mtod(frames[i], void *), frames[i]->data_len, 0) < 0)
            rte_exit(EXIT_FAILURE, "cannot send %u bytes\n", frames[i]->data_len);
    rte_pktmbuf_free_bulk(frames, count);
    return count;
}

static unsigned copy_to_memif(int fd, struct rte_mempool *pool)
{
    struct rte_mbuf *frames[BURST];
    char bytes[ETH_FRAME_LEN];
    unsigned count = 0;

    for (ssize_t size;
         count < BURST && (size = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;) {
        frames[count] = rte_pktmbuf_alloc(pool);
        memcpy(rte_pktmbuf_append(frames[count++], size), bytes, size);
    }
    for (unsigned sent = 0; sent < count;)
        sent += rte_eth_tx_burst(PORT, 0, frames + sent, count - sent);
    return count;
}

int main(int argc, char *argv[])
{
    int fd = open_interface(argv[1]);

    if (rte_eal_init(argc - 1, argv + 1) < 0)
        return EXIT_FAILURE;

    struct rte_mempool *pool = start_port();
    cpu_set_t every_core;

    /* The EAL has pinned this thread. */
    memset(&every_core, 0xff, sizeof(every_core));
    sched_setaffinity(0, sizeof(every_core), &every_core);
    prctl(PR_SET_TIMERSLACK, 1);
    fprintf(stderr, "listening\n");
    for (;;)
        if (copy_to_kernel(fd) + copy_to_memif(fd, pool) == 0)
            ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &(struct timespec){0, IDLE_NS}, NULL);
}
