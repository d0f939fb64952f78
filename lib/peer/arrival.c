/* SPDX-License-Identifier: BSD-3-Clause */
/* Looking at the next datagram of the usual path, unseen by the application. */
#include "lib/peer/state.h"
#include "lib/socket/receive.h"

static const struct ancillary {
    int level;
    int option;
    uint32_t flag;
} ancillaries[FAMILY_COUNT][3] = {
    [FAMILY_IPV4] = {{SOL_IP, IP_RECVTTL, FLAG_IP_RECVTTL},
                     {SOL_IP, IP_RECVTOS, FLAG_IP_RECVTOS},
                     {SOL_IP, IP_PKTINFO, FLAG_IP_PKTINFO}},
    [FAMILY_IPV6] = {{SOL_IPV6, IPV6_RECVHOPLIMIT, FLAG_IPV6_RECVHOPLIMIT},
                     {SOL_IPV6, IPV6_RECVTCLASS, FLAG_IPV6_RECVTCLASS},
                     {SOL_IPV6, IPV6_RECVPKTINFO, FLAG_IPV6_RECVPKTINFO}},
};

static int peek_at_port(struct socket *socket, struct arrival *arrival)
{
    struct packet packet = {0};
    int length = socket_peek(socket, &packet);

    *arrival = (struct arrival){
        .source = {packet.source, packet.queued.source_port},
        .length = (uint32_t)RTE_MAX(length, 0),
        .is_by_port = true,
        .is_complete = true,
        .ttl = packet.ttl,
        .tos = packet.tos,
        .index = socket->engine->shared->interfaces.entries[packet.interface].index,
        .destination = packet.destination,
    };
    return RTE_MIN(length, 0);
}

int arrival_peek(struct socket *socket, struct arrival *arrival)
{
    union socket_address source = {0};
    struct msghdr message = {.msg_name = &source, .msg_namelen = sizeof(source)};

    if (!ksock_is_next(socket))
        return peek_at_port(socket, arrival);

    ssize_t length = ksock_receive(socket, &message, MSG_PEEK | MSG_TRUNC);

    *arrival = (struct arrival){endpoint_of(&source), .length = (uint32_t)length};
    return (int)RTE_MIN(length, (ssize_t)0);
}

static bool is_ttl(const struct cmsghdr *header)
{
    return (header->cmsg_level == SOL_IP && header->cmsg_type == IP_TTL) ||
           (header->cmsg_level == SOL_IPV6 && header->cmsg_type == IPV6_HOPLIMIT);
}

static void read_control(struct arrival *arrival, const struct cmsghdr *header)
{
    const void *data = CMSG_DATA(header);
    const struct in_pktinfo *v4 = data;
    const struct in6_pktinfo *v6 = data;

    if (is_ttl(header) && header->cmsg_len == CMSG_LEN(sizeof(int))) {
        arrival->ttl = (uint8_t)(*(const int *)data);
    } else if (header->cmsg_level == SOL_IP && header->cmsg_type == IP_TOS) {
        arrival->tos = *(const uint8_t *)data;
    } else if (header->cmsg_level == SOL_IPV6 && header->cmsg_type == IPV6_TCLASS) {
        arrival->tos = (uint8_t)(*(const int *)data);
    } else if (header->cmsg_level == SOL_IP && header->cmsg_type == IP_PKTINFO) {
        arrival->destination = ip_from_v4(v4->ipi_addr.s_addr);
        arrival->index = v4->ipi_ifindex;
    } else if (header->cmsg_level == SOL_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
        arrival->destination = ip_from_v6(&v6->ipi6_addr);
        arrival->index = (int)v6->ipi6_ifindex;
    }
}

/* Those that the application has left off. */
static void switch_ancillaries(const struct socket *socket, enum ip_family family, bool on)
{
    for (size_t i = 0; i < RTE_DIM(ancillaries[family]); i++)
        if (!sock_has(socket->sock, ancillaries[family][i].flag))
            kernel_set_option(socket->ksock.fd, ancillaries[family][i].level,
                              ancillaries[family][i].option, on);
}

/* The kernel reads these from the packet as it is received, so they need be on only for the peek.
 */
void arrival_complete(struct socket *socket, struct arrival *arrival)
{
    enum ip_family family = ip_family_of(&arrival->source.address);
    alignas(struct cmsghdr) char control[512];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof(control)};

    if (arrival->is_complete)
        return;
    arrival->is_complete = true;
    switch_ancillaries(socket, family, true);

    ssize_t result = ksock_receive(socket, &message, MSG_PEEK);

    switch_ancillaries(socket, family, false);
    if (result < 0 && result != -EAGAIN) /* the peek has taken the socket's error */
        atomic_store(&socket->sock->error, (int)-result);
    for (struct cmsghdr *each = result < 0 ? NULL : CMSG_FIRSTHDR(&message); each;
         each = CMSG_NXTHDR(&message, each))
        read_control(arrival, each);
}

void arrival_unmark(const struct arrival *arrival, struct msghdr *message)
{
    char *control = message->msg_control;
    struct cmsghdr header;

    for (size_t at = 0; arrival->true_ttl && at + sizeof(header) <= message->msg_controllen;
         at += CMSG_ALIGN(header.cmsg_len)) {
        memcpy(&header, control + at, sizeof(header));
        if (header.cmsg_len < sizeof(header))
            return;
        if (is_ttl(&header)) /* it may be cut short */
            memcpy(control + at + CMSG_LEN(0), &(int){arrival->true_ttl},
                   RTE_MIN(header.cmsg_len - CMSG_LEN(0), sizeof(int)));
    }
}
