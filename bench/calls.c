/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes one kind of call over and over, for callgrind to count. See instructions.py.
 *
 *     udpdk-calls CONFIG PEER SIZE FIFO-IN FIFO-OUT echo | [lone-]CALL...
 *
 * One process sends a round of datagrams, and an echo returns it. They take turns by the FIFOs, so
 * no receive finds the port empty. A round is one datagram for a lone call, and else a flood.
 */
#include "apps/common/cli.h"
#include "apps/common/session.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/udp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <udpdk/zero_copy.h>
#include <unistd.h>

enum {
    BURST = 32,
    PEERS = 16,
    MAX_SIZE = 1400,
    FLOOD = 512, /* half of memif's ring */
    FLOOD_ROUNDS = 8,
    LONE_ROUNDS = 256,
    WARMUP_ROUNDS = 2,
    RECEIVE_BUFFER = 4 << 20,
};

/* What goes through the FIFOs. The datagrams go to `ports` of the echo's sockets in turn. */
struct round {
    unsigned datagrams;
    unsigned ports;
};

static int sockets[PEERS];
static int fifo_in, fifo_out;
static size_t size;
static union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} peer, source;
static socklen_t peer_size;
static char payloads[BURST * MAX_SIZE];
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

static void require(bool ok, const char *action)
{
    if (ok)
        return;
    complain("cannot %s: %s", action, strerror(errno));
    _exit(EXIT_FAILURE); /* a clean end would wait for the poller, and for the clock */
}

/* Each moves up to `count` datagrams, and returns how many, or -1. */

static int by_sendto(unsigned count)
{
    (void)count;
    return udpdk_sendto(*sockets, payloads, size, 0, &peer.any, peer_size) < 0 ? -1 : 1;
}

static int by_sendto_many(unsigned count)
{
    int sent = by_sendto(count);

    peer.v4.sin_port = htons(DEFAULT_PORT + (ntohs(peer.v4.sin_port) - DEFAULT_PORT + 1) % PEERS);
    return sent;
}

static int by_recvfrom(unsigned count)
{
    socklen_t room = sizeof(source);

    (void)count;
    return udpdk_recvfrom(*sockets, payloads, size, 0, &source.any, &room) < 0 ? -1 : 1;
}

/* A reply is sent with the control message of the last datagram received, as servers do. */
static union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct in_pktinfo))];
} pktinfo = {{CMSG_LEN(sizeof(struct in_pktinfo)), IPPROTO_IP, IP_PKTINFO}};

static int by_sendmsg(unsigned count)
{
    struct msghdr message = {&peer, peer_size, parts, 1, &pktinfo, sizeof(pktinfo), 0};

    (void)count;
    return udpdk_sendmsg(*sockets, &message, 0) < 0 ? -1 : 1;
}

static int by_recvmsg(unsigned count)
{
    struct msghdr message = {&source, sizeof(source), parts, 1, &pktinfo, sizeof(pktinfo), 0};

    (void)count;
    return udpdk_recvmsg(*sockets, &message, 0) < 0 ? -1 : 1;
}

static int by_sendmmsg(unsigned count)
{
    return udpdk_sendmmsg(*sockets, messages, count, 0);
}

static int by_recvmmsg(unsigned count)
{
    return udpdk_recvmmsg(*sockets, messages, count, MSG_WAITFORONE, NULL);
}

static int by_gso(unsigned count)
{
    ssize_t sent = udpdk_sendto(*sockets, payloads, count * size, 0, &peer.any, peer_size);

    return sent < 0 ? -1 : (int)count;
}

static int by_gro(unsigned count)
{
    ssize_t length = udpdk_recvfrom(*sockets, payloads, count * size, 0, NULL, NULL);

    return length < 0 ? -1 : (int)((size_t)length / size);
}

static int by_buffers_send(unsigned count)
{
    int got = udpdk_buffers_get(buffers, count, size);

    for (int i = 0; i < got; i++)
        buffers[i].address.v6 = peer.v6;
    return got > 0 && udpdk_buffers_send(*sockets, buffers, (unsigned)got, 0) == got ? got : -1;
}

static int by_buffers_receive(unsigned count)
{
    int got = udpdk_buffers_receive(*sockets, buffers, count, 0);

    return got > 0 && udpdk_buffers_return(buffers, (unsigned)got) == 0 ? got : -1;
}

typedef int move_fn(unsigned count);

static const struct call {
    const char *name;
    move_fn *send;
    move_fn *receive;
    bool counts_send;
    int level; /* an option that is on meanwhile */
    int option;
} calls[] = {
    {"sendto", by_sendto, by_recvfrom, true, 0, 0},
    {"recvfrom", by_sendto, by_recvfrom, false, 0, 0},
    {"sendto-16-peers", by_sendto_many, by_recvfrom, true, 0, 0},
    {"sendmsg-pktinfo", by_sendmsg, by_recvmsg, true, IPPROTO_IP, IP_PKTINFO},
    {"recvmsg-pktinfo", by_sendmsg, by_recvmsg, false, IPPROTO_IP, IP_PKTINFO},
    {"sendmmsg", by_sendmmsg, by_recvmmsg, true, 0, 0},
    {"recvmmsg", by_sendmmsg, by_recvmmsg, false, 0, 0},
    {"gso", by_gso, by_recvmmsg, true, SOL_UDP, UDP_SEGMENT},
    {"gro", by_sendmmsg, by_gro, false, SOL_UDP, UDP_GRO},
    {"zero-copy-send", by_buffers_send, by_buffers_receive, true, 0, 0},
    {"zero-copy-receive", by_buffers_send, by_buffers_receive, false, 0, 0},
};

static void move_all(move_fn *move, unsigned datagrams)
{
    for (int moved; datagrams > 0; datagrams -= (unsigned)moved) {
        moved = move(datagrams < BURST ? datagrams : BURST);
        require(moved > 0, "move a datagram");
    }
}

/* callgrind counts inside the first, and writes a profile after the second. */

static void counted(move_fn *move, unsigned datagrams)
{
    move_all(move, datagrams);
}

static void report(const char *name, unsigned datagrams)
{
    print_json(stdout, json_pack("{s:s, s:i}", "call", name, "datagrams", datagrams));
    fflush(stdout);
}

/* Through pointers, so that they are neither inlined nor cloned under other names. */
static void (*volatile move_counted)(move_fn *, unsigned) = counted;
static void (*volatile report_count)(const char *, unsigned) = report;

/* A poll transmits what a flood has left waiting for a full burst. */
static int flush(unsigned count)
{
    return udpdk_recv(*sockets, payloads, size, MSG_DONTWAIT) < 0 ? (int)count : -1;
}

static void pass_turn(struct round round)
{
    require(write(fifo_out, &round, sizeof(round)) == sizeof(round), "write to the FIFO");
}

static struct round await_turn(void)
{
    struct round round;

    require(read(fifo_in, &round, sizeof(round)) == sizeof(round), "read the FIFO");
    return round;
}

static _Noreturn void echo(void)
{
    for (;;) {
        struct round round = await_turn();

        for (unsigned i = 0; i < round.datagrams; i++)
            require(udpdk_recv(sockets[i % round.ports], payloads, size, 0) >= 0, "receive");
        move_all(by_sendto, round.datagrams);
        if (round.datagrams > 1)
            move_all(flush, 1);
        pass_turn(round);
    }
}

static void set_option(int fd, int level, int name, int value)
{
    require(udpdk_setsockopt(fd, level, name, &value, sizeof(value)) == 0, "set an option");
}

static void run_rounds(const struct call *call, bool is_lone, unsigned rounds, bool counts)
{
    struct round round = {is_lone ? 1 : FLOOD,
                          !is_lone && call->send == by_sendto_many ? PEERS : 1};
    void (*send)(move_fn *, unsigned) = counts && call->counts_send ? move_counted : move_all;
    void (*receive)(move_fn *, unsigned) = counts && !call->counts_send ? move_counted : move_all;

    while (rounds-- > 0) {
        peer.v4.sin_port = htons(DEFAULT_PORT);
        send(call->send, round.datagrams);
        if (!is_lone)
            send(flush, 1);
        pass_turn(round);
        await_turn();
        receive(call->receive, round.datagrams);
    }
}

static void count_call(const char *name)
{
    static const char lone[] = "lone-";
    bool is_lone = strncmp(name, lone, strlen(lone)) == 0;
    unsigned rounds = is_lone ? LONE_ROUNDS : FLOOD_ROUNDS;
    const struct call *call = calls;

    while (strcmp(call->name, name + (is_lone ? strlen(lone) : 0)) != 0)
        require(++call < calls + sizeof(calls) / sizeof(*calls), "find that call");
    if (call->option)
        set_option(*sockets, call->level, call->option, (int)size);
    run_rounds(call, is_lone, WARMUP_ROUNDS, false);
    run_rounds(call, is_lone, rounds, true);
    if (call->option)
        set_option(*sockets, call->level, call->option, 0);
    report_count(name, rounds * (is_lone ? 1 : FLOOD));
}

static void open_sockets(const char *peer_address, unsigned count)
{
    struct addrinfo *found;

    require(getaddrinfo(peer_address, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST},
                        &found) == 0,
            "read the peer's address");
    peer_size = found->ai_addrlen;
    memcpy(&peer, found->ai_addr, peer_size);
    freeaddrinfo(found);
    peer.v4.sin_port = htons(DEFAULT_PORT);
    for (unsigned i = 0; i < count; i++) {
        struct sockaddr_in6 any = {.sin6_family = peer.any.sa_family,
                                   .sin6_port = htons(DEFAULT_PORT + i)};

        sockets[i] = udpdk_socket(peer.any.sa_family, SOCK_DGRAM, 0);
        require(udpdk_bind(sockets[i], (struct sockaddr *)&any, peer_size) == 0, "bind");
        set_option(sockets[i], SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
    }
    for (unsigned i = 0; i < BURST; i++) {
        parts[i] = (struct iovec){payloads + i * size, size};
        messages[i].msg_hdr = (struct msghdr){&peer, peer_size, &parts[i], 1, NULL, 0, 0};
    }
}

int main(int argc, char **argv)
{
    enum { CONFIG = 1, PEER, SIZE, FIFO_IN, FIFO_OUT, FIRST_CALL };

    if (argc <= FIRST_CALL)
        usage_error("see the head of bench/calls.c for the arguments");

    bool is_echo = strcmp(argv[FIRST_CALL], "echo") == 0;

    size = parse_count("SIZE", argv[SIZE], 1, MAX_SIZE);
    fifo_in = open(argv[FIFO_IN], O_RDWR);
    fifo_out = open(argv[FIFO_OUT], O_RDWR);
    sem_init(&poller_is_held, 0, 0);
    require(udpdk_init_file(argv[CONFIG]) == 0 && sem_wait(&poller_is_held) == 0, "start");
    open_sockets(argv[PEER], is_echo ? PEERS : 1);
    complain("listening");
    if (is_echo)
        echo();

    /* Both sides poll at once, until the link is up and the neighbours are known. */
    pass_turn((struct round){1, 1});
    move_all(by_sendto, 1);
    move_all(by_recvfrom, 1);
    await_turn();
    for (int i = FIRST_CALL; i < argc; i++)
        count_call(argv[i]);
    _exit(EXIT_SUCCESS);
}
