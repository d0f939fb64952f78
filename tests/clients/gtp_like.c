/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Uses sockets as OAI's GTP-U code does, and is built as the patch builds that, as C and as C++.
 *
 *     gtp_like epoll|thread|batch ADDRESS...    echoes on port 2152 of each, until SIGINT
 *     gtp_like senders ADDRESS PEER             sends from threads of mixed priority on one core
 *
 * At exit it prints how many calls have failed.
 */
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_SOCKETS = 4, BATCH = 8, ROOM = 65536, SENDERS = 4, EACH = 2000, RUN = 20 };

static enum { BY_EPOLL, BY_THREAD, BY_BATCH, BY_NOBODY } pattern;
static int sockets[MAX_SOCKETS];
static pthread_t receivers[MAX_SOCKETS];
static int socket_count;
static int failures;
static struct addrinfo *peer;

static void check(long result)
{
    if (result < 0)
        __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED);
}

/* Priority zero is the ordinary policy. */
static pthread_t start(void *(*run)(void *), void *argument, int priority)
{
#ifdef __SANITIZE_THREAD__
    priority = 0; /* a real-time thread can spin for ever on one of TSan's own locks */
#endif
    struct sched_param parameters = {priority};
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, priority ? SCHED_RR : SCHED_OTHER);
    pthread_attr_setschedparam(&attributes, &parameters);
    if (pthread_create(&thread, &attributes, run, argument) != 0)
        abort();
    pthread_attr_destroy(&attributes);
    return thread;
}

static struct addrinfo *resolve(const char *host)
{
    struct addrinfo hints;
    struct addrinfo *found;

    memset(&hints, 0, sizeof(hints));
    hints.ai_socktype = SOCK_DGRAM;
    hints.ai_flags = AI_NUMERICHOST;
    if (getaddrinfo(host, "2152", &hints, &found) != 0)
        abort();
    return found;
}

static void *open_socket(void *host)
{
    struct addrinfo *local = resolve((const char *)host);
    int fd = socket(local->ai_family, local->ai_socktype, local->ai_protocol);
    int size = 10 * 1000 * 1000;

    if (fd <= 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)) < 0 ||
        bind(fd, local->ai_addr, local->ai_addrlen) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)) < 0) {
        perror((const char *)host);
        exit(EXIT_FAILURE);
    }
    freeaddrinfo(local);
    sockets[socket_count++] = fd;
    return NULL;
}

static void echo_one(int fd)
{
    static __thread char data[ROOM];
    struct sockaddr_storage from;
    socklen_t size = sizeof(from);
    ssize_t length = recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&from, &size);

    check(length < 0 ? length : sendto(fd, data, length, 0, (struct sockaddr *)&from, size));
}

static void *receive_by_epoll(void *unused)
{
    int set = epoll_create1(0);
    struct epoll_event event;

    for (int i = 0; i < socket_count; i++) {
        event.events = EPOLLIN | EPOLLERR;
        event.data.fd = sockets[i];
        check(epoll_ctl(set, EPOLL_CTL_ADD, sockets[i], &event));
    }
    while (epoll_wait(set, &event, 1, -1) == 1 || errno == EINTR)
        echo_one(event.data.fd);
    return unused;
}

static void *receive_by_thread(void *fd)
{
    for (;;)
        echo_one(*(int *)fd);
    return NULL;
}

static void *receive_by_batch(void *fd)
{
    static __thread char data[BATCH][ROOM];
    static __thread struct sockaddr_storage from[BATCH];
    static __thread struct iovec parts[BATCH];
    static __thread struct mmsghdr messages[BATCH];

    for (;;) {
        memset(messages, 0x5a, sizeof(messages)); /* msg_control is left like this */
        for (int i = 0; i < BATCH; i++) {
            parts[i].iov_base = data[i];
            parts[i].iov_len = ROOM;
            messages[i].msg_hdr.msg_iov = &parts[i];
            messages[i].msg_hdr.msg_iovlen = 1;
            messages[i].msg_hdr.msg_name = &from[i];
            messages[i].msg_hdr.msg_namelen = sizeof(from[i]);
        }

        int count = recvmmsg(*(int *)fd, messages, BATCH, MSG_WAITFORONE, NULL);

        check(count);
        for (int i = 0; i < count; i++) {
            parts[i].iov_len = messages[i].msg_len;
            check(sendmsg(*(int *)fd, &messages[i].msg_hdr, 0));
        }
    }
    return NULL;
}

/* Sends in bursts, so that a thread of higher priority wakes in the middle of another's. */
static void *send_numbered(void *sender)
{
    for (int number = 0; number < EACH; number++) {
        int data[400] = {*(int *)sender, number};

        check(sendto(sockets[0], data, number % 10 ? 8 : sizeof(data), 0, peer->ai_addr,
                     peer->ai_addrlen));
        if (number % RUN == 0)
            usleep(300 + 70 * *(int *)sender);
    }
    return NULL;
}

static void send_from_all(const char *host)
{
    int numbers[SENDERS];
    pthread_t senders[SENDERS];

    peer = resolve(host);
    for (int i = 0; i < SENDERS; i++) {
        numbers[i] = i;
        senders[i] = start(send_numbered, &numbers[i], 20 * i);
    }
    for (int i = 0; i < SENDERS; i++)
        pthread_join(senders[i], NULL);
}

/* The receivers are still blocked. One that was woken with an error would spin meanwhile. */
static void close_all(void)
{
    for (int i = 0; i < socket_count; i++) {
        if (pattern == BY_BATCH && pthread_cancel(receivers[i]) == 0)
            pthread_join(receivers[i], NULL);
        check(close(sockets[i]));
    }
    usleep(50000);
    printf("{\"failures\": %d}\n", __atomic_load_n(&failures, __ATOMIC_RELAXED));
}

static void serve(const sigset_t *ending)
{
    int number;

    if (pattern == BY_EPOLL)
        start(receive_by_epoll, NULL, 50);
    for (int i = 0; pattern != BY_EPOLL && i < socket_count; i++)
        receivers[i] =
            start(pattern == BY_BATCH ? receive_by_batch : receive_by_thread, &sockets[i], 50);
    fprintf(stderr, "listening\n");
    sigwait(ending, &number);
    usleep(50000); /* for the receivers to block again */
}

int main(int argc, char **argv)
{
    sigset_t ending;

    if (argc < 3 || argc > 2 + MAX_SOCKETS)
        return 2;
    pattern = strcmp(argv[1], "epoll") == 0    ? BY_EPOLL
              : strcmp(argv[1], "thread") == 0 ? BY_THREAD
              : strcmp(argv[1], "batch") == 0  ? BY_BATCH
                                               : BY_NOBODY;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    /* Without CAP_IPC_LOCK it is over the limit. */
    if ((mlockall(MCL_CURRENT | MCL_FUTURE) < 0 && errno != ENOMEM) || atexit(close_all) != 0)
        return 1;
    for (int i = 2; i < (pattern == BY_NOBODY ? 3 : argc); i++)
        pthread_join(start(open_socket, argv[i], 50), NULL);
    if (pattern == BY_NOBODY)
        send_from_all(argv[3]);
    else
        serve(&ending);
    return 0;
}
