/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An unchanged program: both ends of a ping or a flood, by libc's calls alone. See peer_parts.py.
 *
 *     udpdk-plain echo PORT [spin]
 *     udpdk-plain ping PEER COUNT GAP-US [spin]
 *     udpdk-plain sink PORT CALL
 *     udpdk-plain flood PEER CALL SIZE SECONDS
 *
 * CALL is one, mmsg or gso. An empty datagram ends an echo or a sink, which then prints its result.
 */
#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BURST = 32, MAX_SIZE = 1400, PING_SIZE = 22, WARM_UP = 40, NS_PER_US = 1000 };

static int fd;
static struct sockaddr_in peer = {.sin_family = AF_INET};
static char payloads[1 << 16];
static struct iovec parts[BURST];
static struct mmsghdr messages[BURST];

static void require(bool holds, const char *action)
{
    if (holds)
        return;
    complain("cannot %s: %s", action, strerror(errno));
    exit(EXIT_FAILURE);
}

static void set_option(int level, int name, int value)
{
    require(setsockopt(fd, level, name, &value, sizeof(value)) == 0, "set an option");
}

static void listen_at_peer(void)
{
    require(bind(fd, (struct sockaddr *)&peer, sizeof(peer)) == 0, "bind");
    complain("listening");
}

static void send_bytes(size_t size)
{
    require(sendto(fd, payloads, size, 0, (struct sockaddr *)&peer, sizeof(peer)) >= 0, "send");
}

static size_t receive_bytes(bool spins)
{
    ssize_t size;

    do
        size = recvfrom(fd, payloads, sizeof(payloads), spins ? MSG_DONTWAIT : 0,
                        (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
    while (size < 0 && errno == EAGAIN);
    require(size >= 0, "receive");
    return (size_t)size;
}

static void lay_out_messages(size_t size)
{
    for (size_t i = 0; i < BURST; i++) {
        parts[i] = (struct iovec){payloads + i * size, size};
        messages[i].msg_hdr = (struct msghdr){&peer, sizeof(peer), &parts[i], 1, NULL, 0, 0};
    }
}

static uint64_t cpu_ns(void)
{
    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static json_t *echo(bool spins)
{
    uint64_t began = 0;
    uint64_t count = 0;

    listen_at_peer();
    for (size_t size; (size = receive_bytes(spins)) > 0; send_bytes(size))
        began = ++count == WARM_UP ? cpu_ns() : began;
    return json_pack("{s:f}", "cpu_us", (double)(cpu_ns() - began) / NS_PER_US);
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static json_t *ping(uint64_t count, uint64_t gap_us, bool spins)
{
    uint64_t *trips = calloc(count, sizeof(*trips));

    require(trips, "get memory");
    for (unsigned i = 0; i < WARM_UP; i++) {
        send_bytes(PING_SIZE);
        receive_bytes(spins);
        sleep_ns(NS_PER_SECOND / 1000);
    }

    uint64_t began = cpu_ns();

    for (uint64_t i = 0; i < count; i++) {
        if (gap_us > 0)
            sleep_ns(gap_us * NS_PER_US);
        trips[i] = now_ns();
        send_bytes(PING_SIZE);
        receive_bytes(spins);
        trips[i] = now_ns() - trips[i];
    }

    double cpu_us = (double)(cpu_ns() - began) / NS_PER_US;

    send_bytes(0);
    qsort(trips, count, sizeof(*trips), compare);

    uint64_t median = trips[count / 2];

    free(trips);
    return json_pack("{s:f, s:f}", "median_us", (double)median / NS_PER_US, "cpu_us", cpu_us);
}

static json_t *sink(const char *call)
{
    bool takes_many = strcmp(call, "mmsg") == 0;
    uint64_t began = 0;
    uint64_t bytes = 0;

    set_option(SOL_UDP, UDP_GRO, strcmp(call, "gso") == 0);
    set_option(SOL_SOCKET, SO_RCVBUF, 1 << 20);
    lay_out_messages(MAX_SIZE);
    listen_at_peer();
    for (size_t last = 1; last > 0; began = began ? began : now_ns()) {
        int count = takes_many ? recvmmsg(fd, messages, BURST, MSG_WAITFORONE, NULL) : 0;

        if (!takes_many)
            bytes += last = receive_bytes(false);
        for (int i = 0; i < count; i++)
            bytes += last = messages[i].msg_len;
    }
    return json_pack("{s:f}", "bytes_per_us",
                     (double)bytes * NS_PER_US / (double)(now_ns() - began));
}

static json_t *flood(const char *call, size_t size, double seconds)
{
    bool is_gso = strcmp(call, "gso") == 0;
    bool takes_many = strcmp(call, "mmsg") == 0;
    uint64_t end = coarse_now_ns() + (uint64_t)(seconds * NS_PER_SECOND);

    set_option(SOL_UDP, UDP_SEGMENT, is_gso ? (int)size : 0);
    lay_out_messages(size);
    while (coarse_now_ns() < end) {
        for (unsigned i = 0; i < BURST; i++) {
            if (takes_many)
                require(sendmmsg(fd, messages, BURST, 0) > 0, "send");
            else
                send_bytes(is_gso ? BURST * size : size);
        }
    }
    /* The sink may have no room for the first. */
    for (unsigned i = 0; i < WARM_UP; i++, sleep_ns(NS_PER_SECOND / 1000))
        send_bytes(0);
    return json_object();
}

int main(int argc, char **argv)
{
    const char *role = argc > 2 ? argv[1] : "";
    bool spins = strcmp(argv[argc - 1], "spin") == 0;
    json_t *result;

    require((fd = socket(AF_INET, SOCK_DGRAM, 0)) >= 0, "open a socket");
    if (argc > 2)
        parse_address("PEER", argv[2], &peer);
    if (strcmp(role, "echo") == 0)
        result = echo(spins);
    else if (strcmp(role, "ping") == 0 && argc > 4)
        result = ping(parse_count("COUNT", argv[3], 1, INT32_MAX),
                      parse_count("GAP-US", argv[4], 0, INT32_MAX), spins);
    else if (strcmp(role, "sink") == 0 && argc > 3)
        result = sink(argv[3]);
    else if (strcmp(role, "flood") == 0 && argc > 5)
        result = flood(argv[3], parse_count("SIZE", argv[4], 1, MAX_SIZE),
                       parse_seconds("SECONDS", argv[5]));
    else
        usage_error("see the head of bench/plain.c for the arguments");
    print_json(stdout, result);
    return EXIT_SUCCESS;
}
