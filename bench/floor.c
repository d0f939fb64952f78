/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The floor: a bare DPDK loop that moves frames, of 64 bytes unless told, with no UDP stack in it.
 *
 *     udpdk-floor EAL-ARGUMENTS -- ping COUNT [LOG] | pong | send SECONDS [FRAME-SIZE] | recv
 *
 * pong and recv run until SIGINT. When done, every side waits for a further SIGINT to end. Results
 * are JSON, with the keys that the programs use. LOG gets each round trip, as udpdk-pingpong writes
 * it.
 */
#include "apps/common/cli.h"
#include "apps/common/histogram.h"
#include "apps/common/timing.h"

#include <inttypes.h>
#include <rte_ethdev.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PORT = 0,
    BURST = 32,
    FRAME_TYPE = 0x88b5, /* for local experiments */
    BUFFERS = 8191,
    CACHE = 128,
    DESCRIPTORS = 2048,
    WARMUP = 1000,
    LINGER_US = 100000,
};

static volatile sig_atomic_t interrupted;
static struct rte_mempool *pool;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

static void make_pool(void)
{
    /* Without padding at page boundaries, which af_xdp cannot take. */
    pool = rte_mempool_create("floor", BUFFERS, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE,
                              CACHE, sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init,
                              NULL, rte_pktmbuf_init, NULL, SOCKET_ID_ANY,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool)
        rte_exit(EXIT_FAILURE, "cannot make the pool\n");
}

static void start_port(void)
{
    if (rte_eth_dev_configure(PORT, 1, 1, &(struct rte_eth_conf){0}) < 0 ||
        rte_eth_rx_queue_setup(PORT, 0, DESCRIPTORS, 0, NULL, pool) < 0 ||
        rte_eth_tx_queue_setup(PORT, 0, DESCRIPTORS, 0, NULL) < 0 || rte_eth_dev_start(PORT) < 0)
        rte_exit(EXIT_FAILURE, "cannot start the port\n");
}

static void transmit(struct rte_mbuf **frames, uint16_t count)
{
    for (uint16_t sent = 0; sent < count && !interrupted;)
        sent += rte_eth_tx_burst(PORT, 0, frames + sent, count - sent);
}

static void send_new(uint16_t count, uint16_t frame_size)
{
    struct rte_mbuf *frames[BURST];

    if (rte_pktmbuf_alloc_bulk(pool, frames, count) < 0)
        rte_exit(EXIT_FAILURE, "out of buffers\n");
    for (uint16_t i = 0; i < count; i++) {
        frames[i]->pkt_len = frames[i]->data_len = frame_size - RTE_ETHER_CRC_LEN;
        *rte_pktmbuf_mtod(frames[i], struct rte_ether_hdr *) = (struct rte_ether_hdr){
            .dst_addr = {{2, 0, 0, 0, 0, 2}},
            .src_addr = {{2, 0, 0, 0, 0, 1}},
            .ether_type = RTE_BE16(FRAME_TYPE),
        };
    }
    transmit(frames, count);
}

/* Keeps only our own frames: a kernel interface has others. */
static uint16_t receive(struct rte_mbuf **frames)
{
    uint16_t count = rte_eth_rx_burst(PORT, 0, frames, BURST);
    uint16_t kept = 0;

    for (uint16_t i = 0; i < count; i++) {
        if (rte_pktmbuf_mtod(frames[i], struct rte_ether_hdr *)->ether_type == RTE_BE16(FRAME_TYPE))
            frames[kept++] = frames[i];
        else
            rte_pktmbuf_free(frames[i]);
    }
    return kept;
}

static void ping(uint64_t count, FILE *log)
{
    static struct histogram round_trips;
    struct rte_mbuf *frames[BURST];

    for (uint64_t i = 0; i < WARMUP + count && !interrupted; i++) {
        uint64_t start = now_ns();
        uint16_t received;

        send_new(1, RTE_ETHER_MIN_LEN);
        do
            received = receive(frames);
        while (received == 0 && !interrupted);

        uint64_t round_trip = now_ns() - start;

        if (i >= WARMUP)
            histogram_add(&round_trips, round_trip);
        if (i >= WARMUP && log)
            fprintf(log, "%" PRIu64 "\n", round_trip);
        rte_pktmbuf_free_bulk(frames, received);
    }
    printf("{\"median_us\": %.3f, \"p99_us\": %.3f}\n",
           (double)histogram_quantile(&round_trips, 500) / 1e3,
           (double)histogram_quantile(&round_trips, 990) / 1e3);
}

static void pong(void)
{
    struct rte_mbuf *frames[BURST];

    while (!interrupted)
        transmit(frames, receive(frames));
}

static void send_for(double seconds, const char *size)
{
    uint16_t frame_size =
        size ? (uint16_t)parse_count("send", size, RTE_ETHER_MIN_LEN, RTE_ETHER_MAX_LEN)
             : RTE_ETHER_MIN_LEN;

    for (uint64_t end = now_ns() + (uint64_t)(seconds * 1e9);
         coarse_now_ns() < end && !interrupted;)
        send_new(BURST, frame_size);
}

static void count_frames(void)
{
    struct rte_mbuf *frames[BURST];
    uint64_t total = 0;
    uint64_t first = 0;
    uint64_t last = 0;

    while (!interrupted) {
        uint16_t count = receive(frames);

        if (count == 0)
            continue;
        last = coarse_now_ns();
        first = total ? first : last;
        total += count;
        rte_pktmbuf_free_bulk(frames, count);
    }
    printf("{\"mpps\": %.4f}\n", last > first ? (double)total * 1e3 / (double)(last - first) : 0);
}

int main(int argc, char **argv)
{
    int used = rte_eal_init(argc, argv);

    if (used < 0 || argc - used < 2)
        rte_exit(EXIT_FAILURE, "see the head of bench/floor.c for the arguments\n");

    const char *side = argv[used + 1];
    double amount = argc - used > 2 ? strtod(argv[used + 2], NULL) : 0;
    const char *detail = argc - used > 3 ? argv[used + 3] : NULL;

    signal(SIGINT, on_signal);
    make_pool();
    start_port();
    fputs("listening\n", stderr);
    if (strcmp(side, "ping") == 0)
        ping((uint64_t)amount, log_open(detail));
    else if (strcmp(side, "pong") == 0)
        pong();
    else if (strcmp(side, "send") == 0)
        send_for(amount, detail);
    else
        count_frames();
    interrupted = 0;
    puts("{\"done\": true}");
    fflush(NULL);

    /* A memif port crashes if its peer goes while it polls or closes. So the caller waits until
     * both are done, and then ends one after the other. */
    while (!interrupted)
        usleep(LINGER_US);
    usleep(LINGER_US);
    rte_eth_dev_stop(PORT);
    rte_eth_dev_close(PORT);
    return EXIT_SUCCESS;
}
