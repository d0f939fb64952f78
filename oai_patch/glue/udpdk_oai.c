/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Decides, socket by socket, between udpdk and the kernel.
 *
 * udpdk is never stopped: OAI's receivers are still blocked at exit, and would spin on an error.
 */
#include "udpdk_oai.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

static int start_error;

static void start(void)
{
    /* EALREADY: another part of the program has started it. */
    start_error = udpdk_init_file(NULL) == 0 || errno == EALREADY ? 0 : errno;
}

static void tell(const struct sockaddr *address, socklen_t size, const char *verdict,
                 const char *reason)
{
    char host[INET6_ADDRSTRLEN + 16] = "?";
    char port[8] = "?";
    int error = errno;

    getnameinfo(address, size, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    fprintf(stderr, "udpdk: GTP-U on %s port %s %s%s\n", host, port, verdict, reason);
    errno = error;
}

/* udpdk would take these too, but then hear nothing of what the kernel gets for them. */
static bool is_loopback_or_any(const struct sockaddr *address)
{
    struct sockaddr_in6 v6;
    struct in_addr v4;

    if (address->sa_family == AF_INET) {
        memcpy(&v4, (const char *)address + offsetof(struct sockaddr_in, sin_addr), sizeof(v4));
    } else {
        memcpy(&v6, address, sizeof(v6));
        if (!IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr))
            return IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr) || IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
        memcpy(&v4, &v6.sin6_addr.s6_addr[12], sizeof(v4));
    }
    return v4.s_addr == htonl(INADDR_ANY) || ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool is_udp(int fd, const struct sockaddr *address, socklen_t size)
{
    int protocol = 0;

    if (!address || size < sizeof(struct sockaddr_in) ||
        (address->sa_family != AF_INET &&
         (address->sa_family != AF_INET6 || size < sizeof(struct sockaddr_in6))))
        return false;
    return getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)}) ==
               0 &&
           protocol == IPPROTO_UDP;
}

/* What may have been set before the bind. */
static void copy_settings(int from, int to)
{
    static const struct {
        int level;
        int name;
    } options[] = {
        {SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_REUSEPORT}, {SOL_SOCKET, SO_RCVBUF},
        {SOL_SOCKET, SO_SNDBUF},    {SOL_SOCKET, SO_RCVTIMEO},  {SOL_SOCKET, SO_SNDTIMEO},
        {SOL_IP, IP_TOS},           {SOL_IP, IP_MTU_DISCOVER},  {SOL_IPV6, IPV6_TCLASS},
        {SOL_IPV6, IPV6_V6ONLY},
    };

    for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++) {
        union {
            int number;
            struct timeval time;
        } value;
        socklen_t size = sizeof(value);
        int level = options[i].level;
        int name = options[i].name;

        if (getsockopt(from, level, name, &value, &size) < 0)
            continue;
        if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF))
            value.number /= 2; /* it reads back doubled */
        udpdk_setsockopt(to, level, name, &value, size);
    }
    udpdk_fcntl(to, F_SETFL, fcntl(from, F_GETFL));
}

/* Puts a bound socket of udpdk's under the number `fd`, which OAI uses as an id. */
static int replace(int fd, const struct sockaddr *address, socklen_t size, int pollable)
{
    int ours = udpdk_socket(address->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (ours < 0)
        return -1;
    copy_settings(fd, ours);

    bool done =
        udpdk_bind(ours, address, size) == 0 &&
        udpdk_setsockopt(ours, SOL_UDPDK, UDPDK_POLLABLE, &pollable, sizeof(pollable)) == 0 &&
        udpdk_dup3(ours, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) == fd;
    int error = errno;

    udpdk_close(ours);
    errno = error;
    return done ? 0 : -1;
}

static int leave_to_the_kernel(int fd, const struct sockaddr *address, socklen_t size,
                               const char *reason)
{
    int result = bind(fd, address, size);

    if (result == 0)
        tell(address, size, "stays on the kernel: ", reason);
    else if (errno == EADDRNOTAVAIL)
        tell(address, size, "fails: ", "neither the kernel nor $UDPDK_CONFIG has the address");
    return result;
}

int udpdk_oai_bind(int fd, const struct sockaddr *address, socklen_t size, int pollable)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *config = getenv("UDPDK_CONFIG");

    if (!config || !config[0] || !is_udp(fd, address, size))
        return udpdk_bind(fd, address, size);
    if (is_loopback_or_any(address))
        return leave_to_the_kernel(fd, address, size, "it is a loopback or wildcard address");

    /* Whoever has asked for udpdk must not get the kernel unawares. */
    pthread_once(&once, start);
    if (start_error) {
        tell(address, size, "fails: ", "udpdk has not started");
        errno = start_error;
        return -1;
    }
    if (replace(fd, address, size, pollable) == 0) {
        tell(address, size, "is on udpdk", "");
        return 0;
    }
    if (errno == EADDRNOTAVAIL)
        return leave_to_the_kernel(fd, address, size, "$UDPDK_CONFIG does not have the address");
    tell(address, size, "fails: ", strerror(errno));
    return -1;
}
