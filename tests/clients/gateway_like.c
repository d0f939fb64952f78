/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `gateway_like ADDRESS INTERFACE FRONTHAUL` echoes on port 2152 with the calls of srsRAN's UDP
 * gateway, beside a DPDK of its own. One thread waits in epoll, and hands each one-shot event to
 * another, which reads a batch and arms the event again.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum { BATCH = 256, ROOM = 9100, DSCP = 46, HEADER = 8 };

static int fd;
static int set;
static sem_t is_readable;

static void require(bool holds, const char *call)
{
    if (holds)
        return;
    perror(call);
    exit(EXIT_FAILURE);
}

static void arm(int operation)
{
    require(epoll_ctl(set, operation, fd, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {0}}) == 0,
            "epoll_ctl");
}

/* Each reply has two parts, and an address of sockaddr_storage's whole size. */
static void *echo(void *unused)
{
    static char data[BATCH][ROOM];
    static struct sockaddr_storage peers[BATCH];
    static struct iovec parts[BATCH][2];
    static struct mmsghdr messages[BATCH];

    for (; sem_wait(&is_readable) == 0; arm(EPOLL_CTL_MOD)) {
        for (int i = 0; i < BATCH; i++) {
            parts[i][0] = (struct iovec){data[i], ROOM};
            messages[i].msg_hdr =
                (struct msghdr){&peers[i], sizeof(peers[i]), parts[i], .msg_iovlen = 1};
        }

        int count = recvmmsg(fd, messages, BATCH, MSG_WAITFORONE, NULL);

        require(count > 0, "recvmmsg");
        for (int i = 0; i < count; i++) {
            parts[i][0].iov_len = HEADER;
            parts[i][1] = (struct iovec){data[i] + HEADER, messages[i].msg_len - HEADER};
            messages[i].msg_hdr =
                (struct msghdr){&peers[i], sizeof(peers[i]), parts[i], .msg_iovlen = 2};
        }
        require(sendmmsg(fd, messages, (unsigned)count, 0) == count, "sendmmsg");
    }
    return unused;
}

static void open_gateway(const char *address, const char *interface)
{
    struct sockaddr_in local = {AF_INET, htons(2152), {inet_addr(address)}, {0}};

    fd = socket(AF_INET, SOCK_DGRAM, IPPROTO_UDP);
    require(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0},
                       sizeof(struct timeval)) == 0 &&
                setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                setsockopt(fd, SOL_IP, IP_TOS, &(int){DSCP << 2}, sizeof(int)) == 0,
            "setsockopt");
    require(bind(fd, (struct sockaddr *)&local, sizeof(local)) == 0, "bind");
    require(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) ==
                0,
            "SO_BINDTODEVICE");
    require(getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof(local)}) == 0,
            "getsockname");
    require(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0, "fcntl");
}

int main(int argc, char **argv)
{
    struct epoll_event event;
    pthread_t worker;

    require(argc == 4 && dlopen(argv[3], RTLD_NOW | RTLD_GLOBAL), "dlopen");
    set = epoll_create1(0);
    open_gateway(argv[1], argv[2]);
    sem_init(&is_readable, 0, 0);
    require(pthread_create(&worker, NULL, echo, NULL) == 0, "pthread_create");
    arm(EPOLL_CTL_ADD);
    fputs("listening\n", stderr);
    while (epoll_wait(set, &event, 1, -1) == 1 && event.events == EPOLLIN)
        sem_post(&is_readable);
    return EXIT_FAILURE;
}
