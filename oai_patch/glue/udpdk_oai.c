/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * OAI keeps its kernel sockets, and udpdk adopts them. So whatever udpdk does not carry, the kernel
 * does. OAI is always a client, which keeps udpdk's DPDK apart from the fronthaul's.
 *
 * udpdk is never stopped: OAI's receivers are still blocked at exit, and would spin on an error.
 */
#include "udpdk_oai.h"

#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

enum { RETRY_NS = 10 * 1000 * 1000 };

static enum { UNWANTED, RUNNING, FAILED } state;
/* The instance has not started, and its file may give addresses that the kernel lacks. */
static bool may_lack_addresses;

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && value[0];
}

static bool is_wanted(void)
{
    return is_set("UDPDK_CONFIG") || is_set("UDPDK_SAME_HOST");
}

static void start(void)
{
    if (!is_wanted())
        return;

    /* A refusal is logged by the second call. EALREADY: another part of the program has joined. */
    bool runs = (udpdk_start_daemon(NULL) == 0 || errno == EACCES) &&
                (udpdk_init_file(NULL) == 0 || errno == EALREADY);
    const char *config = getenv("UDPDK_CONFIG");

    if (!runs && config && config[0]) {
        may_lack_addresses = strncasecmp(config, "xdp:", strlen("xdp:")) != 0;
        runs = is_set("UDPDK_SAME_HOST") && udpdk_init_file("same-host:") == 0;
    }
    state = runs ? RUNNING : FAILED;
}

/* For N3 and S1-U, OAI would only log the error, and run on without a user plane. */
static _Noreturn void end(void)
{
    fflush(NULL);
    _Exit(EXIT_FAILURE); /* OAI's destructors would wait for the lock that this thread holds */
}

int udpdk_oai_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                          struct addrinfo **found)
{
    int result = getaddrinfo(host, port, hints, found);

    if (result == 0 || !is_wanted() || !hints || !(hints->ai_flags & AI_PASSIVE))
        return result;
    fprintf(stderr, "udpdk: GTP-U on %s port %s fails: %s\n", host ? host : "*", port,
            gai_strerror(result));
    end();
}

int udpdk_oai_socket(int domain, int type, int protocol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start);

    int fd = socket(domain, type, protocol);

    if (fd >= 0 && state == RUNNING && udpdk_adopt(fd, 0) < 0)
        perror("udpdk: cannot take a GTP-U socket");
    return fd;
}

static void tell(const struct sockaddr *address, socklen_t size, const char *verdict)
{
    char host[INET6_ADDRSTRLEN + 16] = "?";
    char port[8] = "?";

    getnameinfo(address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    fprintf(stderr, "udpdk: GTP-U on %s port %s %s\n", host, port, verdict);
}

/* An adopted socket can be bound to an address that only udpdk has, and then be given back. */
static bool kernel_lacks(const struct sockaddr *address, socklen_t size)
{
    int probe = socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool lacks = bind(probe, address, size) < 0 && errno == EADDRNOTAVAIL;

    close(probe);
    return lacks;
}

static bool is_wildcard(const struct sockaddr *address)
{
    return address->sa_family == AF_INET
               ? ((const struct sockaddr_in *)address)->sin_addr.s_addr == INADDR_ANY
               : IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

int udpdk_oai_bind(int fd, const struct sockaddr *address, socklen_t size)
{
    int result = udpdk_bind(fd, address, size);
    char verdict[128];

    if (state == UNWANTED)
        return result;
    if (may_lack_addresses && is_wildcard(address)) {
        tell(address, size, "fails: udpdk has not started, and the kernel may lack its addresses");
        end();
    }
    if (result == 0 && udpdk_owner(fd) == UDPDK_FD_SOCKET) {
        tell(address, size, "is on udpdk");
        return 0;
    }
    if (result == 0 && !kernel_lacks(address, size)) {
        tell(address, size,
             state == RUNNING ? "stays on the kernel: udpdk does not carry the address"
                              : "stays on the kernel: udpdk has not started; if a daemon should "
                                "serve it, start that first");
        return 0;
    }
    snprintf(verdict, sizeof(verdict), "fails: %s",
             result < 0 && errno != EADDRNOTAVAIL ? strerror(errno)
             : state == RUNNING                   ? "neither the kernel nor udpdk has the address"
                                : "udpdk has not started, and the kernel lacks the address");
    tell(address, size, verdict);
    end();
}

/* The sleep is a cancellation point, as the receive was. */
static bool should_retry(ssize_t result, int flags)
{
    if (result >= 0 || errno != ENETDOWN)
        return false;
    if (flags & MSG_DONTWAIT) {
        errno = EAGAIN;
        return false;
    }
    nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
    return true;
}

ssize_t udpdk_oai_recvfrom(int fd, void *data, size_t room, int flags, struct sockaddr *address,
                           socklen_t *size)
{
    ssize_t result;

    do
        result = udpdk_recvfrom(fd, data, room, flags, address, size);
    while (should_retry(result, flags));
    return result;
}

ssize_t udpdk_oai_recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t result;

    do
        result = udpdk_recvmsg(fd, message, flags);
    while (should_retry(result, flags));
    return result;
}

int udpdk_oai_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                       struct timespec *timeout)
{
    int result;

    do
        result = udpdk_recvmmsg(fd, messages, count, flags, timeout);
    while (should_retry(result, flags));
    return result;
}
