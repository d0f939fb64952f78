/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Uses sockets as OAI's GTP-U code does, and is built as the patch builds that, as C and as C++.
 *
 *     gtp_like epoll|thread|batch ADDRESS...    echoes on port 2152 of each, until SIGINT
 *     gtp_like senders ADDRESS PEER             sends from threads of mixed priority on one core
 *
 * $FRONTHAUL_BEFORE or $FRONTHAUL_AFTER names a module to load before or after it binds.
 * At exit it prints how many calls have failed.
 */
#include <common/utils/ocp_itti/intertask_interface.h>
#include <common/utils/system.h>

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static pthread_t start(void *(*run)(void *), void *argument, int priority)
{
    pthread_t thread;

    threadCreate(&thread, run, argument, NULL, -1, priority);
    return thread;
}

/* As OAI loads its radio's library. */
static void load_fronthaul(const char *variable)
{
    if (getenv(variable) && !dlopen(getenv(variable), RTLD_NOW | RTLD_GLOBAL))
        abort();
}

static struct addrinfo *resolve(const char *host)
{
    struct addrinfo hints;
    struct addrinfo *found;

    memset(&hints, 0, sizeof(hints));
    hints.ai_socktype = SOCK_DGRAM;
    hints.ai_flags = AI_NUMERICHOST | AI_PASSIVE;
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

void gtpv1uReceiver(int fd)
{
    static __thread char data[ROOM];
    struct sockaddr_storage from;
    socklen_t size = sizeof(from);
    ssize_t length = recvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&from, &size);

    check(length < 0 ? length : sendto(fd, data, length, 0, (struct sockaddr *)&from, size));
}

static void *receive_by_epoll(void *unused)
{
    for (int fd; (fd = itti_wait()) >= 0 || errno == EINTR;)
        if (fd >= 0)
            gtpv1uReceiver(fd);
    return unused;
}

static void *receive_by_thread(void *fd)
{
    for (;;)
        gtpv1uReceiver(*(int *)fd);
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
        if (count < 0)
            return NULL; /* for good, whatever the error */
        for (int i = 0; i < count; i++) {
            size_t header = messages[i].msg_len < 8 ? messages[i].msg_len : 8;
            struct iovec both[] = {{data[i], header},
                                   {data[i] + header, messages[i].msg_len - header}};
            struct msghdr reply = {&from[i], messages[i].msg_hdr.msg_namelen, both, 2, NULL, 0, 0};

            check(sendmsg(*(int *)fd, &reply, 0));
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
    for (int i = 0; pattern == BY_EPOLL && i < socket_count; i++)
        itti_subscribe_event_fd(TASK_GTPV1_U, sockets[i]);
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
    load_fronthaul("FRONTHAUL_BEFORE");
    for (int i = 2; i < (pattern == BY_NOBODY ? 3 : argc); i++)
        pthread_join(start(open_socket, argv[i], 50), NULL);
    load_fronthaul("FRONTHAUL_AFTER");
    if (pattern == BY_NOBODY)
        send_from_all(argv[3]);
    else
        serve(&ending);
    return 0;
}
