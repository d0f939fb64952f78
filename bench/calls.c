/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes one kind of call over and over, for callgrind to count. See instructions.py.
 *
 *     udpdk-calls CONFIG CALL DATAGRAMS
 *
 * The device must take all that is sent, or always have datagrams for port 10001.
 */
#include "apps/common/cli.h"
#include "apps/common/session.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <udpdk/zero_copy.h>
#include <unistd.h>

enum { BURST = 32, PEERS = 16, WARMUP = 4096, PATIENCE_S = 20 };

static int fd;
static struct sockaddr_in peer = {.sin_family = AF_INET};
static char payloads[BURST][DEFAULT_SIZE];
static struct iovec parts[BURST];
static struct mmsghdr messages[BURST];
static struct udpdk_buffer buffers[BURST];
static sem_t poller_is_held;

/*
 * Takes the place of DPDK's, and makes a microsecond of udpdk's clock last a good part of a second.
 * udpdk chooses its path by the time between calls. Under valgrind it would take a flood for a
 * trickle, and what it did would depend on the machine's load.
 */
__attribute__((visibility("default"))) uint64_t rte_get_tsc_hz(void);

uint64_t rte_get_tsc_hz(void)
{
    return UINT64_C(1000000000000000);
}

/*
 * Takes the place of libc's, and holds the poller as it starts. It would do a share of the work,
 * which would depend on the scheduler and not be counted.
 */
__attribute__((visibility("default"))) int pthread_setname_np(pthread_t thread, const char *name)
{
    (void)thread;
    if (strcmp(name, "udpdk-poller") == 0) {
        sem_post(&poller_is_held);
        for (;;)
            pause();
    }
    return 0;
}

static bool await_poller(void)
{
    return sem_timedwait(&poller_is_held, &(struct timespec){.tv_sec = time(NULL) + PATIENCE_S}) ==
           0;
}

/* Each moves up to `count` datagrams, and returns how many, or -1. */

static int by_sendto(unsigned count)
{
    (void)count;
    return udpdk_sendto(fd, payloads, DEFAULT_SIZE, 0, (struct sockaddr *)&peer, sizeof(peer)) < 0
               ? -1
               : 1;
}

static int by_sendto_many(unsigned count)
{
    peer.sin_port = htons(DEFAULT_PORT + (ntohs(peer.sin_port) - DEFAULT_PORT + 1) % PEERS);
    return by_sendto(count);
}

static int by_recvfrom(unsigned count)
{
    (void)count;
    return udpdk_recvfrom(fd, payloads, DEFAULT_SIZE, 0, (struct sockaddr *)&peer,
                          &(socklen_t){sizeof(peer)}) < 0
               ? -1
               : 1;
}

static int by_sendmmsg(unsigned count)
{
    return udpdk_sendmmsg(fd, messages, count, 0);
}

static int by_recvmmsg(unsigned count)
{
    return udpdk_recvmmsg(fd, messages, count, MSG_WAITFORONE, NULL);
}

static int by_buffers_send(unsigned count)
{
    int got = udpdk_buffers_get(buffers, count, DEFAULT_SIZE);

    for (int i = 0; i < got; i++)
        buffers[i].address.v4 = peer;
    return got > 0 && udpdk_buffers_send(fd, buffers, (unsigned)got, 0) == got ? got : -1;
}

static int by_buffers_receive(unsigned count)
{
    int got = udpdk_buffers_receive(fd, buffers, count, 0);

    return got > 0 && udpdk_buffers_return(buffers, (unsigned)got) == 0 ? got : -1;
}

static const struct way {
    const char *name;
    int (*move)(unsigned count);
} ways[] = {
    {"sendto", by_sendto},
    {"sendto-16-peers", by_sendto_many},
    {"recvfrom", by_recvfrom},
    {"sendmmsg", by_sendmmsg},
    {"recvmmsg", by_recvmmsg},
    {"zero-copy-send", by_buffers_send},
    {"zero-copy-receive", by_buffers_receive},
};

static const struct way *way_named(const char *name)
{
    for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
        if (strcmp(ways[i].name, name) == 0)
            return &ways[i];
    usage_error("there is no call '%s'", name);
}

static bool move_all(const struct way *way, unsigned datagrams)
{
    for (int moved; datagrams > 0; datagrams -= (unsigned)moved) {
        moved = way->move(datagrams < BURST ? datagrams : BURST);
        if (moved <= 0)
            return false;
    }
    return true;
}

/* callgrind knows it by its name. */
static bool counted(const struct way *way, unsigned datagrams)
{
    return move_all(way, datagrams);
}

static bool open_socket(void)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(DEFAULT_PORT)};

    parse_address("the peer", "198.51.100.2:10001", &peer);
    for (unsigned i = 0; i < BURST; i++) {
        parts[i] = (struct iovec){payloads[i], DEFAULT_SIZE};
        messages[i].msg_hdr = (struct msghdr){
            .msg_name = &peer, .msg_namelen = sizeof(peer), .msg_iov = &parts[i], .msg_iovlen = 1};
    }
    fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    return fd >= 0 && udpdk_bind(fd, (struct sockaddr *)&local, sizeof(local)) == 0;
}

int main(int argc, char **argv)
{
    /* Through a pointer, so that it is neither inlined nor cloned under another name. */
    bool (*volatile move_counted)(const struct way *, unsigned) = counted;

    if (argc != 4)
        usage_error("see the head of bench/calls.c for the arguments");

    const struct way *way = way_named(argv[2]);
    unsigned datagrams = (unsigned)parse_count("DATAGRAMS", argv[3], 1, UINT32_MAX);

    sem_init(&poller_is_held, 0, 0);

    bool ok = udpdk_init_file(argv[1]) == 0 && await_poller() && open_socket() &&
              move_all(way, WARMUP) && move_counted(way, datagrams);

    if (!ok)
        complain("%s has failed: %s", way->name, strerror(errno));
    /* A clean end would wait for the poller, and for the clock. */
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE);
}
