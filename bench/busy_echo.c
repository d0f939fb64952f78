/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: udpdk-busy-echo PORT SENDERS SINK-ADDRESS:PORT
 *
 * Echoes datagrams on one thread, while others send to the sink as fast as they can, each on its
 * own socket. It knows only libc's sockets. Ctrl-C prints, as JSON, the senders' rate, what the
 * slowest of them has sent, and how long a socket took to open and close meanwhile.
 */
#include "apps/common/cli.h"
#include "apps/common/timing.h"

#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_SENDERS = 256, PAYLOAD = 18 };

static struct sender {
    alignas(64) _Atomic uint64_t sent;
    pthread_t thread;
    int fd;
} senders[MAX_SENDERS];

static struct sockaddr_in sink = {.sin_family = AF_INET};
static atomic_bool stop;

static int open_socket(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        complain("cannot open a socket: %m");
        exit(EXIT_FAILURE);
    }
    return fd;
}

static void *flood(void *argument)
{
    struct sender *self = argument;
    char data[PAYLOAD] = {0};

    while (!stop)
        if (sendto(self->fd, data, sizeof(data), 0, (struct sockaddr *)&sink, sizeof(sink)) > 0)
            self->sent++;
    return NULL;
}

static void *echo(void *argument)
{
    int fd = *(int *)argument;
    struct sockaddr_in peer;
    char data[2048];

    for (ssize_t length; (length = recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&peer,
                                            &(socklen_t){sizeof(peer)})) > 0;)
        sendto(fd, data, (size_t)length, 0, (struct sockaddr *)&peer, sizeof(peer));
    return NULL;
}

static void report(unsigned count, uint64_t started_at)
{
    uint64_t now = now_ns();
    uint64_t total = 0;
    uint64_t least = INT64_MAX;

    for (unsigned i = 0; i < count; i++) {
        total += senders[i].sent;
        least = senders[i].sent < least ? senders[i].sent : least;
    }
    close(open_socket(0));
    print_json(stdout, json_pack("{s:f, s:I, s:f}", "mpps",
                                 1e3 * (double)total / (double)(now - started_at), "least_sent",
                                 (json_int_t)least, "socket_us", (double)(now_ns() - now) / 1e3));
}

int main(int argc, char *argv[])
{
    if (argc != 4)
        usage_error("needs a port, the number of senders, and their sink");

    int fd = open_socket((uint16_t)parse_count("the port", argv[1], 1, UINT16_MAX));
    unsigned count = (unsigned)parse_count("the senders", argv[2], 0, MAX_SENDERS);
    pthread_t echoer;
    sigset_t ending;

    parse_address("the sink", argv[3], &sink);
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    pthread_create(&echoer, NULL, echo, &fd);
    for (unsigned i = 0; i < count; i++)
        senders[i].fd = open_socket(0);

    uint64_t started_at = now_ns();

    for (unsigned i = 0; i < count; i++)
        pthread_create(&senders[i].thread, NULL, flood, &senders[i]);
    for (unsigned i = 0; i < count; i++)
        while (senders[i].sent == 0)
            sleep_ns(NS_PER_SECOND / 1000);
    complain("listening");
    sigwaitinfo(&ending, NULL);
    report(count, started_at);
    stop = true;
    for (unsigned i = 0; i < count; i++)
        pthread_join(senders[i].thread, NULL);
    pthread_cancel(echoer);
    pthread_join(echoer, NULL);
    return EXIT_SUCCESS;
}
