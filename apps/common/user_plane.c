/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/user_plane.h"

#include "apps/common/cli.h"

#include <arpa/inet.h>
#include <errno.h>

/* Some thousands of packets: what comes while a thread is off its core for a few milliseconds. */
enum { QUEUE_BYTES = 1 << 20 };

static bool set(int fd, int level, int name, int value)
{
    return udpdk_setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

static bool follow_plan(int fd, struct socket_plan plan)
{
    const char *interface = plan.interface ? plan.interface : "";

    return fd >= 0 && set(fd, SOL_SOCKET, SO_RCVBUF, QUEUE_BYTES) &&
           set(fd, SOL_SOCKET, SO_SNDBUF, QUEUE_BYTES) && set(fd, SOL_UDPDK, UDPDK_PUSH_OUT, 1) &&
           udpdk_setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface,
                            (socklen_t)strlen(interface)) == 0 &&
           (!plan.is_steered || (set(fd, SOL_SOCKET, SO_REUSEPORT, 1) &&
                                 set(fd, SOL_UDPDK, UDPDK_STEERING, UDPDK_STEER_TEID)));
}

static int give_up(int fd, const char *what, const char *remedy)
{
    complain("cannot take %s: %s", what, remedy ? remedy : strerror(errno));
    udpdk_close(fd);
    return -1;
}

int open_udp(struct ip_addr address, uint16_t port, struct socket_plan plan)
{
    union ip_sockaddr local = ip_addr_with_port(address, port);
    bool is_v6 = ip_addr_is_v6(address);
    int level = is_v6 ? SOL_IPV6 : SOL_IP;
    int fd = udpdk_socket(ip_addr_family(address), SOCK_DGRAM | SOCK_NONBLOCK, 0);
    char host[INET6_ADDRSTRLEN];
    char text[sizeof(host) + sizeof("[]:65535")];

    snprintf(text, sizeof(text), is_v6 ? "[%s]:%u" : "%s:%u", ip_addr_text(address, host), port);
    /*
     * A tunnel's packets may be fragmented on their way (TS 29.281, clause 4.2.2). PKTINFO gives
     * the ifindex of what the kernel takes.
     */
    if (follow_plan(fd, plan) &&
        set(fd, level, is_v6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER, IP_PMTUDISC_DONT) &&
        set(fd, level, is_v6 ? IPV6_RECVPKTINFO : IP_PKTINFO, 1) &&
        udpdk_bind(fd, &local.any, sizeof(local)) == 0)
        return fd;
    return give_up(fd, text,
                   errno == EADDRNOTAVAIL ? "no interface of the configuration has that address"
                                          : NULL);
}

int open_prefix(const struct prefix *prefix, struct socket_plan plan)
{
    struct udpdk_buffer named = {.address.any.sa_family = prefix->family};
    char text[PREFIX_TEXT_SIZE];

    prefix_text(prefix, text);
    if (prefix->family == AF_INET)
        memcpy(&named.address.v4.sin_addr, prefix->bytes, sizeof(struct in_addr));
    else
        memcpy(&named.address.v6.sin6_addr, prefix->bytes, sizeof(struct in6_addr));

    int fd = udpdk_socket(prefix->family, SOCK_RAW | SOCK_NONBLOCK, IPPROTO_RAW);

    if (follow_plan(fd, plan) && set(fd, SOL_UDPDK, UDPDK_PREFIX_LENGTH, prefix->length) &&
        udpdk_bind(fd, &named.address.any, sizeof(named.address)) == 0)
        return fd;
    return give_up(fd, text,
                   errno == EOPNOTSUPP   ? "it needs an interface with an address of udpdk's own"
                   : errno == EADDRINUSE ? "it is taken, or is an interface's own address"
                                         : NULL);
}

in_addr_t source_for(in_addr_t peer)
{
    struct sockaddr_in address = address_of(peer, UDPDK_GTPU_PORT);
    int fd = udpdk_socket(AF_INET, SOCK_DGRAM, 0);
    bool is_found =
        fd >= 0 && udpdk_connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        udpdk_getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0;
    int error = errno;

    udpdk_close(fd);
    errno = error;
    return is_found ? address.sin_addr.s_addr : 0;
}

uint32_t socket_figure(int fd, unsigned which)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};

    udpdk_getsockopt(fd, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){sizeof(figures)});
    return figures[which];
}

void gtpu_wrap(struct udpdk_buffer *buffer, struct udpdk_gtpu *header)
{
    header->payload_length = (uint16_t)buffer->length;

    /* It cannot be too long, since the payload has come in a UDP datagram or a frame. */
    size_t size = (size_t)udpdk_gtpu_size(header);

    buffer->data = (char *)buffer->data - size;
    buffer->length += size;
    udpdk_gtpu_write(buffer->data, size, header);
}

void gtpu_answer_echo(struct udpdk_buffer *buffer, const struct udpdk_gtpu *request)
{
    static const uint8_t recovery[] = {14, 0}; /* TS 29.281, clause 8.2 */

    memcpy(buffer->data, recovery, buffer->length = sizeof(recovery));
    gtpu_wrap(buffer, &(struct udpdk_gtpu){.type = UDPDK_GTPU_ECHO_RESPONSE,
                                           .flags = UDPDK_GTPU_HAS_SEQUENCE,
                                           .sequence = request->sequence});
}
