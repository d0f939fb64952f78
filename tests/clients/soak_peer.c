/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of the soak: `soak_peer PEER-ADDRESS -c FILE`. Its threads send and receive by every kind
 * of call, and check every byte. Like the agent, it answers each line of standard input with one.
 *
 *     send LARGEST CHURN   -> 0       (1: receivers close and open their sockets too)
 *     pause                -> SENT    (in all, once the senders have stopped)
 *     tally                -> RECEIVED DAMAGED OUT-OF-ORDER FAILED-CALLS
 *     hoard, unhoard       -> BUFFERS
 *     fork                 -> STATUS  (of a child that tries to use the sockets)
 */
#include "tests/clients/hoard.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <udpdk/zero_copy.h>
#include <unistd.h>

enum { THREADS = 2, FIRST_PORT = 7000, BATCH = 8, LARGEST = 65507, STREAMS = 1 << 12 };
enum manner { ONE_BY_ONE, BY_MMSG, BY_ZC, MANNERS };

/* Each sending socket is a stream. Bytes of `noise` follow, from a place that the number picks. */
struct header {
    uint32_t process;
    uint32_t stream;
    uint32_t number;
    uint32_t length;
};

struct worker {
    pthread_t thread;
    unsigned seed;
    int port;
    int fd;
    struct header last[STREAMS];
    char data[BATCH][LARGEST];
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
};

static struct worker senders[THREADS];
static struct worker receivers[THREADS];
static char noise[2 * LARGEST];
static in_addr_t peer;
static uint32_t process;
static atomic_uint largest;
static atomic_bool is_sending, has_churn, must_end;
static atomic_ulong streams, sent, received, damaged, disordered, failed_calls;

static unsigned below(struct worker *self, unsigned end)
{
    return (unsigned)rand_r(&self->seed) % end;
}

static const char *noise_for(const struct header *header)
{
    return noise + (header->stream * 7919 + header->number * 31) % LARGEST;
}

static void fill(char *data, const struct header *header)
{
    memcpy(mempcpy(data, header, sizeof(*header)), noise_for(header),
           header->length - sizeof(*header));
}

static void aim_messages(struct worker *self, size_t length)
{
    for (int i = 0; i < BATCH; i++) {
        self->parts[i] = (struct iovec){self->data[i], length};
        self->messages[i].msg_hdr = (struct msghdr){.msg_iov = &self->parts[i], .msg_iovlen = 1};
    }
}

static int send_zc_bufs(struct worker *self, unsigned count, size_t length)
{
    struct udpdk_buffer buffers[BATCH];
    int allocated = udpdk_buffers_get(buffers, count, length);

    for (int i = 0; i < allocated; i++)
        memcpy(buffers[i].data, self->data[i], length);

    int done = allocated > 0 ? udpdk_buffers_send(self->fd, buffers, (unsigned)allocated, 0) : -1;
    int kept = done < 0 ? 0 : done;

    if (allocated > kept)
        udpdk_buffers_return(buffers + kept, (unsigned)(allocated - kept));
    return done;
}

static void send_batch(struct worker *self, struct header *next)
{
    enum manner manner = below(self, MANNERS);
    unsigned count = manner == ONE_BY_ONE ? 1 : 1 + below(self, BATCH);
    unsigned most = below(self, 32) == 0 || largest < 1472 ? largest : 1472;

    next->length = below(self, 16) == 0 ? most : sizeof(*next) + below(self, most - sizeof(*next));
    aim_messages(self, next->length);
    for (unsigned i = 0; i < count; i++, next->number++)
        fill(self->data[i], next);

    int done = manner == BY_ZC     ? send_zc_bufs(self, count, next->length)
               : manner == BY_MMSG ? udpdk_sendmmsg(self->fd, self->messages, count, 0)
               : udpdk_send(self->fd, self->data[0], next->length, 0) < 0 ? -1
                                                                          : 1;

    sent += done > 0 ? (unsigned)done : 0;
    failed_calls += done < 0 && errno != EAGAIN && errno != ENOBUFS && errno != ECONNREFUSED &&
                    errno != EHOSTUNREACH;
}

static void open_socket(struct worker *self, int (*attach)(int, const struct sockaddr *, socklen_t),
                        in_addr_t address, int port)
{
    struct sockaddr_in where = {AF_INET, htons((uint16_t)port), {address}, {0}};
    const struct timeval patience = {0, 20000};

    self->fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    failed_calls +=
        udpdk_setsockopt(self->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        udpdk_setsockopt(self->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        attach(self->fd, (struct sockaddr *)&where, sizeof(where)) < 0;
}

static void *run_sender(void *argument)
{
    struct worker *self = argument;

    while (is_sending) {
        struct header next = {process, (uint32_t)++streams, 0, 0};

        open_socket(self, udpdk_connect, peer, FIRST_PORT + (int)below(self, THREADS));
        for (unsigned left = below(self, 400); left > 0 && is_sending; left--) {
            send_batch(self, &next);
            if (below(self, 4) == 0)
                usleep(below(self, 600));
        }
        failed_calls += udpdk_close(self->fd) < 0;
    }
    return NULL;
}

static void check(struct worker *self, const char *data, size_t length)
{
    struct header header = {0};

    memcpy(&header, data, length < sizeof(header) ? 0 : sizeof(header));

    struct header *last = &self->last[header.stream % STREAMS];

    if (length < sizeof(header) || header.length != length ||
        memcmp(data + sizeof(header), noise_for(&header), length - sizeof(header)) != 0)
        damaged++;
    else if (last->process == header.process && last->stream == header.stream &&
             last->number >= header.number)
        disordered++;
    else
        *last = header;
    received++;
}

static void receive_batch(struct worker *self)
{
    enum manner manner = below(self, MANNERS);
    struct udpdk_buffer buffers[BATCH];
    ssize_t result;

    aim_messages(self, LARGEST);
    if (manner == BY_ZC) {
        result = udpdk_buffers_receive(self->fd, buffers, BATCH, 0);
        for (int i = 0; i < result; i++)
            check(self, buffers[i].data, buffers[i].length);
        failed_calls += result > 0 && udpdk_buffers_return(buffers, (unsigned)result) < 0;
    } else if (manner == BY_MMSG) {
        result = udpdk_recvmmsg(self->fd, self->messages, BATCH, MSG_WAITFORONE, NULL);
        for (int i = 0; i < result; i++)
            check(self, self->data[i], self->messages[i].msg_len);
    } else if ((result = udpdk_recv(self->fd, self->data[0], LARGEST, 0)) >= 0) {
        check(self, self->data[0], (size_t)result);
    }
    failed_calls += result < 0 && errno != EAGAIN && errno != EINTR;
}

static void *run_receiver(void *argument)
{
    struct worker *self = argument;

    while (!must_end) {
        receive_batch(self);
        if (has_churn && is_sending && below(self, 100) == 0) {
            udpdk_close(self->fd);
            open_socket(self, udpdk_bind, INADDR_ANY, self->port);
        }
    }
    return NULL;
}

static int fork_meddler(void)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        bool works = udpdk_socket(AF_INET, SOCK_DGRAM, 0) >= 0 &&
                     udpdk_buffers_get(&(struct udpdk_buffer){0}, 1, 1) == 1;

        udpdk_close(receivers[1].fd);
        udpdk_interrupt(0);
        udpdk_cleanup();
        _exit(!works);
    }
    return child < 0 || waitpid(child, &status, 0) < 0 ? -errno : status;
}

static void set_sending(bool is_on)
{
    for (int i = 0, changes = atomic_exchange(&is_sending, is_on) != is_on; changes && i < THREADS;
         i++) {
        if (is_on)
            pthread_create(&senders[i].thread, NULL, run_sender, &senders[i]);
        else
            pthread_join(senders[i].thread, NULL);
    }
}

static void obey(char *line)
{
    const char *command = strsep(&line, " \n");

    if (strcmp(command, "send") == 0) {
        largest = (unsigned)strtoul(line, &line, 10);
        has_churn = strtoul(line, NULL, 10);
        set_sending(true);
        puts("0");
    } else if (strcmp(command, "pause") == 0) {
        set_sending(false);
        printf("%lu\n", sent);
    } else if (strcmp(command, "tally") == 0) {
        printf("%lu %lu %lu %lu\n", received, damaged, disordered, failed_calls);
    } else if (strcmp(command, "fork") == 0) {
        printf("%d\n", fork_meddler());
    } else {
        printf("%ld\n", strcmp(command, "hoard") == 0 ? hoard_take() : hoard_give_back());
    }
}

int main(int argc, char **argv)
{
    char line[64];
    unsigned seed = 1;

    if (argc < 2 || udpdk_init(argc, argv) < 0)
        return EXIT_FAILURE;
    peer = inet_addr(argv[1]);
    process = (uint32_t)getpid();
    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (char)rand_r(&seed);
    /* So that no page of them is first touched later, which would look like growth. */
    memset(senders, 0, sizeof(senders));
    memset(receivers, 0, sizeof(receivers));
    for (int i = 0; i < THREADS; i++) {
        senders[i].seed = receivers[i].seed = process + (unsigned)i;
        receivers[i].port = FIRST_PORT + i;
        open_socket(&receivers[i], udpdk_bind, INADDR_ANY, receivers[i].port);
        pthread_create(&receivers[i].thread, NULL, run_receiver, &receivers[i]);
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("0");
    while (fgets(line, sizeof(line), stdin))
        obey(line);
    set_sending(false);
    must_end = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(receivers[i].thread, NULL);
    udpdk_cleanup();
    return EXIT_SUCCESS;
}
