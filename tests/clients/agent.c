/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An application that the scenarios drive: a command a line on standard input, and one line in
 * answer. Between commands it is asleep, outside udpdk. A failed call answers with minus its errno.
 *
 *     socket PORT [SHARED]               -> FD           (1: with SO_REUSEADDR)
 *     socket6 PORT [SHARED]              -> FD           (for both families)
 *     raw PROTOCOL                       -> FD
 *     prefix LENGTH ADDRESS [INTERFACE]  -> FD           (a raw socket for that prefix)
 *     set FD OPTION VALUE                -> 0            (microseconds, for a timeout)
 *     get FD LEVEL OPTION                -> VALUE
 *     connect FD ADDRESS PORT            -> 0
 *     group FD OPTION GROUP [SOURCE]     -> 0            (MCAST_JOIN_GROUP and its kin, on port0)
 *     echo FD                            -> SIZE         (sends one datagram back)
 *     lend FD                            -> SIZE         (receives one by zero copy, and keeps it)
 *     send_lent FD                       -> 1            (sends that back)
 *     send FD ADDRESS PORT SIZE COUNT    -> COUNT ERRNO  (those that went, each with its number)
 *     receive FD                         -> SIZE NUMBER
 *     count FD                           -> COUNT        (of those numbered 0, 1, 2... in a row)
 *     close FD                           -> 0
 *     fork                               -> PID          (of a child that has joined, and sleeps)
 *     fork_and_exit                      -> STATUS       (of a child that calls exit)
 *     hand_down                          -> 0            (from a child, which takes the commands)
 *     hold                               -> 0            (a slice)
 *     hoard, unhoard                     -> BUFFERS      (empties the pool, and fills it again)
 *     tagged                             -> BUFFERS      (that count as a process's)
 *     restart                            -> 0            (udpdk_cleanup, and udpdk_init)
 *     chdir                              -> 0            (to the root)
 *     exit                                               (without udpdk_cleanup)
 */
#include "tests/clients/hoard.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <udpdk/policy.h>
#include <udpdk/udpdk.h>
#include <udpdk/zero_copy.h>
#include <unistd.h>

static uint32_t payload[65536 / sizeof(uint32_t)];

static const char *next_word(void)
{
    const char *word = strtok(NULL, " \n");

    return word ? word : "";
}

static int next_number(void)
{
    return (int)strtol(next_word(), NULL, 10);
}

static long outcome(long result)
{
    return result < 0 ? -errno : result;
}

static struct sockaddr_storage address_of(const char *text, int port)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port};

    if (inet_pton(AF_INET, text, &v4.sin_addr) == 1)
        memcpy(&storage, &v4, sizeof(v4));
    else if (inet_pton(AF_INET6, text, &v6.sin6_addr) == 1)
        memcpy(&storage, &v6, sizeof(v6));
    return storage;
}

static struct sockaddr_storage next_endpoint(void)
{
    const char *address = next_word();

    return address_of(address, next_number());
}

static long open_socket(const char *address, int port, int is_shared)
{
    struct sockaddr_storage local = address_of(address, port);
    int fd = udpdk_socket(local.ss_family, SOCK_DGRAM, 0);

    if (fd < 0 ||
        udpdk_setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &is_shared, sizeof(is_shared)) < 0 ||
        udpdk_bind(fd, (struct sockaddr *)&local, sizeof(local)) < 0)
        return -errno;
    return fd;
}

static long open_prefix(int length)
{
    struct sockaddr_storage start = address_of(next_word(), 0);
    const char *interface = next_word();
    int fd = udpdk_socket(start.ss_family, SOCK_RAW, IPPROTO_RAW);

    if (fd < 0 ||
        udpdk_setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) <
            0 ||
        udpdk_setsockopt(fd, SOL_UDPDK, UDPDK_PREFIX_LENGTH, &length, sizeof(length)) < 0 ||
        udpdk_bind(fd, (struct sockaddr *)&start, sizeof(start)) < 0)
        return -errno;
    return fd;
}

static long get_option(int fd)
{
    int level = next_number();
    int value;
    socklen_t size = sizeof(value);

    return udpdk_getsockopt(fd, level, next_number(), &value, &size) < 0 ? -errno : value;
}

static long connect_to(int fd)
{
    struct sockaddr_storage peer = next_endpoint();

    return outcome(udpdk_connect(fd, (struct sockaddr *)&peer, sizeof(peer)));
}

static long change_group(int fd)
{
    int option = next_number();
    struct group_source_req request = {.gsr_interface = udpdk_if_nametoindex("port0")};

    request.gsr_group = address_of(next_word(), 0);
    request.gsr_source = address_of(next_word(), 0);
    return outcome(udpdk_setsockopt(
        fd, request.gsr_group.ss_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6, option, &request,
        request.gsr_source.ss_family ? sizeof(request) : sizeof(struct group_req)));
}

static long echo(int fd)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof(peer);
    long length = udpdk_recvfrom(fd, payload, sizeof(payload), 0, (struct sockaddr *)&peer, &size);

    if (length >= 0)
        length = udpdk_sendto(fd, payload, (size_t)length, 0, (struct sockaddr *)&peer, size);
    return outcome(length);
}

static struct udpdk_buffer lent;

static long lend(int fd)
{
    return udpdk_buffers_receive(fd, &lent, 1, 0) < 0 ? -errno : (long)lent.length;
}

static long set_option(int fd)
{
    int option = next_number();
    int value = next_number();
    struct timeval time = {value / 1000000, value % 1000000};

    if (option == SO_RCVTIMEO || option == SO_SNDTIMEO)
        return outcome(udpdk_setsockopt(fd, SOL_SOCKET, option, &time, sizeof(time)));
    return outcome(udpdk_setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)));
}

static void send_numbered(int fd)
{
    struct sockaddr_storage peer = next_endpoint();
    size_t size = (size_t)next_number();
    uint32_t count = (uint32_t)next_number();

    for (payload[0] = 0; payload[0] < count; payload[0]++)
        if (udpdk_sendto(fd, payload, size, 0, (struct sockaddr *)&peer, sizeof(peer)) < 0)
            break;
    printf("%u %d\n", payload[0], payload[0] < count ? errno : 0);
}

static long receive(int fd)
{
    return outcome(udpdk_recvfrom(fd, payload, sizeof(payload), 0, NULL, NULL));
}

static long count_in_order(int fd)
{
    long count = 0;

    while (receive(fd) >= 0 && payload[0] == count)
        count++;
    return count;
}

/* Until the child has run, it has not joined the instance, and holds its parent's files. */
static long fork_sleeper(void)
{
    int running[2];
    pid_t child = pipe(running) < 0 ? -1 : fork();

    if (child < 0)
        return -errno;
    close(running[1]);
    if (child == 0)
        _exit((int)sleep(60));

    ssize_t result = read(running[0], &(char){0}, 1);

    close(running[0]);
    return outcome(result < 0 ? -1 : child);
}

static long fork_and_exit(void)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0)
        exit(EXIT_SUCCESS);
    return child < 0 || waitpid(child, &status, 0) < 0 ? -errno : status;
}

static long hand_down(void)
{
    int status = 0;
    pid_t child = fork();

    if (child <= 0)
        return outcome(child < 0 ? -1 : prctl(PR_SET_PDEATHSIG, SIGKILL));
    waitpid(child, &status, 0);
    exit(status != 0);
}

static long hold(void)
{
    static const char intent[] = "{\"operation\":\"create\",\"slice\":{\"name\":\"agent\"}}";

    return outcome(udpdk_intent_hold(intent, strlen(intent)));
}

static bool run_without_arguments(const char *command)
{
    static const struct {
        const char *name;
        long (*run)(void);
    } commands[] = {{"fork", fork_sleeper},
                    {"fork_and_exit", fork_and_exit},
                    {"hand_down", hand_down},
                    {"hold", hold},
                    {"tagged", hoard_count_tagged}};

    for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
        if (strcmp(command, commands[i].name) == 0)
            return printf("%ld\n", commands[i].run()) > 0;
    return false;
}

int main(int argc, char **argv)
{
    char line[256];

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%ld\n", outcome(udpdk_init(argc, argv)));
    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n");
        int first = next_number();

        if (strcmp(command, "socket") == 0) {
            printf("%ld\n", open_socket("0.0.0.0", first, next_number()));
        } else if (strcmp(command, "socket6") == 0) {
            printf("%ld\n", open_socket("::", first, next_number()));
        } else if (strcmp(command, "raw") == 0) {
            printf("%d\n", udpdk_socket(AF_INET, SOCK_RAW, first));
        } else if (strcmp(command, "prefix") == 0) {
            printf("%ld\n", open_prefix(first));
        } else if (strcmp(command, "get") == 0) {
            printf("%ld\n", get_option(first));
        } else if (strcmp(command, "connect") == 0) {
            printf("%ld\n", connect_to(first));
        } else if (strcmp(command, "group") == 0) {
            printf("%ld\n", change_group(first));
        } else if (strcmp(command, "echo") == 0) {
            printf("%ld\n", echo(first));
        } else if (strcmp(command, "set") == 0) {
            printf("%ld\n", set_option(first));
        } else if (strcmp(command, "send") == 0) {
            send_numbered(first);
        } else if (strcmp(command, "receive") == 0) {
            long size = receive(first);

            printf("%ld %u\n", size, payload[0]);
        } else if (strcmp(command, "count") == 0) {
            printf("%ld\n", count_in_order(first));
        } else if (strcmp(command, "close") == 0) {
            printf("%ld\n", outcome(udpdk_close(first)));
        } else if (strcmp(command, "lend") == 0) {
            printf("%ld\n", lend(first));
        } else if (strcmp(command, "send_lent") == 0) {
            printf("%ld\n", outcome(udpdk_buffers_send(first, &lent, 1, 0)));
        } else if (strstr(command, "hoard")) {
            printf("%ld\n", command[0] == 'h' ? hoard_take_all() : hoard_give_back());
        } else if (strcmp(command, "restart") == 0) {
            udpdk_cleanup();
            printf("%ld\n", outcome(udpdk_init(argc, argv)));
        } else if (strcmp(command, "chdir") == 0) {
            printf("%ld\n", outcome(chdir("/")));
        } else if (!run_without_arguments(command)) {
            return 0;
        }
    }
    udpdk_cleanup();
    return 0;
}
