/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Fuzzes an instance's control socket as a client: `rogue CONFIGURATION SEED CONNECTIONS`.
 *
 * Each connection says a hello, which may be damaged, and then makes requests. Their fields are
 * drawn from what earlier answers have given and from rubbish, so that many pass the first checks.
 * It prints how many were granted and refused, and fails if one is not answered.
 */
#include "lib/client/protocol.h"
#include "lib/client/rendezvous.h"

#include <netinet/udp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

enum { REQUESTS = 300, KNOWN = 8, PATIENCE_MS = 20000, FIRST_PORT = 30000 };

#define ONE_OF(...) (((long[]){__VA_ARGS__})[below(RTE_DIM(((long[]){__VA_ARGS__})))])

static unsigned short seed[3];
static struct config config;
static struct welcome welcome;
static int slots[KNOWN];
static char *pointers[KNOWN];
static int kernel_socket = -1;
static unsigned long granted, refused;

static unsigned below(size_t end)
{
    return (unsigned)((size_t)nrand48(seed) % end);
}

static void damage(void *data, size_t size, unsigned bytes)
{
    while (bytes-- > 0)
        ((uint8_t *)data)[below(size)] = (uint8_t)ONE_OF(0, 1, 2, 0x7f, 0x80, 0xff, below(256));
}

static int some_number(void)
{
    return (int)ONE_OF(0, 1, 1, 2, -1, below(64), below(70000), INT_MAX, INT_MIN, jrand48(seed));
}

static void *some_pointer(void)
{
    switch (below(6)) {
    case 0:
        return &welcome.shared->socks[slots[below(KNOWN)]].readyfd;
    case 1:
        return pointers[below(KNOWN)] + offsetof(struct ready_list, readyfd);
    case 2:
        return (char *)welcome.shared + below(1 << 24);
    case 3:
        return NULL;
    default:
        return pointers[below(KNOWN)];
    }
}

/* The caller closes it. */
static int some_descriptor(void)
{
    static const char text[] = "teid=1 count\n{\"operation\": \"remove\"}";
    int fd = -1;

    switch (below(8)) {
    case 0:
        return eventfd(0, below(2) ? EFD_NONBLOCK : 0);
    case 1:
        fd = memfd_create("rogue", 0);
        return write(fd, text, below(sizeof(text))) < 0 ? -1 : fd;
    case 2:
        return socket(AF_UNIX, SOCK_STREAM, 0);
    case 3:
        return -1;
    default:
        return dup(kernel_socket);
    }
}

static void give(struct client_request *request, const void *data, socklen_t size)
{
    memcpy(request->data, data, size);
    request->command.size = size;
}

/* Ports stay clear of the bystander's. */
static void fill_data(struct client_request *request, in_port_t port)
{
    struct endpoint local = {ip_from_v4(INADDR_ANY), port};
    struct sockaddr_in address = {AF_INET, port, {htonl(below(2) ? 0 : 0xc0000202)}, {0}};
    struct bind_request bind = {.local = local};
    struct socket_command *command = &request->command;

#define GIVE(value) give(request, &(value), sizeof(value))
    if (command->op == SOCKET_FOLLOW_BIND)
        GIVE(bind);
    else if (command->op == SOCKET_RESTORE)
        GIVE(((struct binding){.local = local}));
    else if (command->op == SOCKET_FOLLOW_CONNECT)
        GIVE(((struct followed_connect){.peer.v4 = address, .size = sizeof(address)}));
    else if (command->op == SOCKET_BIND || command->op == SOCKET_CONNECT)
        GIVE(address);
    else
        GIVE((int){some_number()});
    command->data = below(16) ? request : NULL;
    command->size = below(8) ? command->size : (socklen_t)some_number();
    damage(request->data, 48, below(4) ? 0 : below(6));
}

static struct client_request some_request(in_port_t port)
{
    struct client_request request = {
        .verb = below(3) ? REQUEST_CONTROL_SOCKET : below(REQUEST_IDENTIFY + 2),
        .number = below(4) ? slots[below(KNOWN)] : some_number(),
        .pointer = some_pointer(),
        .params = {(int)ONE_OF(AF_INET, AF_INET, AF_INET6, AF_UNIX, -1),
                   (int)ONE_OF(SOCK_DGRAM, SOCK_DGRAM, SOCK_RAW, -1),
                   (uint8_t)ONE_OF(0, 0, 0, 47, 255), .identity = below(3)},
        .command = {below(2) ? SOCKET_SET_OPTION : below(SOCKET_EXPLAIN + 2),
                    below(2) ? (int)below(80) : some_number(),
                    .level = (int)ONE_OF(SOL_SOCKET, SOL_IP, SOL_IPV6, SOL_UDP, SOL_UDPDK),
                    .object = some_pointer()},
    };

    if (below(12) == 0)
        request.verb = REQUEST_OPEN_SOCKET;
    if (request.verb == REQUEST_START_READYFD)
        request.number = (int)ONE_OF(DOORBELL_OF_FIRST_SOCKET + slots[below(KNOWN)],
                                     DOORBELL_OF_FIRST_CLIENT_SET);
    if (request.verb == REQUEST_ALLOC)
        request.number = (int)ONE_OF(sizeof(struct epitem), sizeof(struct ready_list), -1);
    if (request.command.level == SOL_UDP)
        request.command.value = UDP_ENCAP + (int)below(6);
    fill_data(&request, port);
    damage(&request, sizeof(request), below(8) ? 0 : below(8));
    return request;
}

/* Returns the message's length, or zero if the owner has hung up. */
static ssize_t await(int connection, void *message, size_t size)
{
    if (!wait_for_fd(connection, POLLIN, PATIENCE_MS)) {
        fputs("rogue: no answer\n", stderr);
        exit(EXIT_FAILURE);
    }
    return RTE_MAX(recv(connection, message, size, 0), 0);
}

static void make_request(int connection, in_port_t port)
{
    struct client_request request = some_request(port);
    struct client_answer answer;
    int fd = some_descriptor();

    unix_send(connection, &request, below(50) ? sizeof(request) : 1 + below(sizeof(request)), fd);
    close_fd(&fd);
    if (await(connection, &answer, sizeof(answer)) != sizeof(answer)) {
        fputs("rogue: the instance has gone\n", stderr);
        exit(EXIT_FAILURE);
    }
    granted += answer.result >= 0;
    refused += answer.result < 0;
    if (request.verb == REQUEST_OPEN_SOCKET && answer.result >= 0)
        slots[below(KNOWN)] = answer.result;
    if (answer.pointer)
        pointers[below(KNOWN)] = answer.pointer;
}

static void visit(const struct unix_address *address)
{
    struct hello hello = {RENDEZVOUS_VERSION, PURPOSE_JOIN, .ports = ports_digest(&config)};
    struct sockaddr_in local = {AF_INET, htons((uint16_t)(FIRST_PORT + below(100))), {0}, {0}};
    int connection = unix_connect(address, SOCK_SEQPACKET);
    struct verdict verdict;

    damage(&hello, sizeof(hello), below(3) ? 0 : below(8));
    unix_send(connection, &hello, below(20) ? sizeof(hello) : 1 + below(sizeof(hello)), -1);
    kernel_socket = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(kernel_socket, (struct sockaddr *)&local, sizeof(local)) == 0 &&
        await(connection, &verdict, sizeof(verdict)) > 0 &&
        await(connection, &welcome, sizeof(welcome)) > 0 && !welcome.refusal)
        for (unsigned left = below(REQUESTS); left > 0; left--)
            make_request(connection, local.sin_port);
    close_fd(&kernel_socket);
    close_fd(&connection);
}

int main(int argc, char **argv)
{
    char folder[FOLDER_SIZE];

    if (argc != 4 || config_load(&config, argv[1]) < 0 ||
        !runtime_folder_in(RUNTIME_IN_RUN, config.name, folder))
        return EXIT_FAILURE;
    seed[2] = (unsigned short)strtoul(argv[2], NULL, 10);
    for (unsigned i = 0; i < KNOWN; i++)
        pointers[i] = folder;

    struct unix_address address = rendezvous_in_folder(folder);

    for (unsigned long left = strtoul(argv[3], NULL, 10); left > 0; left--)
        visit(&address);
    printf("{\"granted\": %lu, \"refused\": %lu}\n", granted, refused);
    config_release(&config);
    return EXIT_SUCCESS;
}
