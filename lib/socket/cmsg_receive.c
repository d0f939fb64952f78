/* SPDX-License-Identifier: BSD-3-Clause */
/* The control messages of a receive, in Linux's order. */
#include "lib/socket/cmsg_receive.h"
#include "lib/socket/socket.h"
#include "poller/engine/datapath.h"

#include <linux/errqueue.h>
#include <netinet/udp.h>

struct writer {
    const struct socket *socket;
    struct rte_mbuf *mbuf;
    const struct packet *packet;
    uint32_t flags; /* the socket's */
    struct msghdr *message;
    size_t used;
};

static NOINLINE size_t put_truncated(struct msghdr *message, size_t used, struct cmsghdr *header,
                                     const void *data)
{
    size_t room = message->msg_control ? message->msg_controllen - used : 0;

    if (room < header->cmsg_len)
        message->msg_flags |= MSG_CTRUNC;
    if (room < sizeof(*header))
        return used;
    header->cmsg_len = RTE_MIN(header->cmsg_len, room);
    memcpy(mempcpy((char *)message->msg_control + used, header, sizeof(*header)), data,
           header->cmsg_len - sizeof(*header));
    return used + room;
}

static void put(struct writer *writer, int level, int type, const void *data, size_t size)
{
    struct msghdr *message = writer->message;
    struct cmsghdr header = {CMSG_LEN(size), level, type};

    if (unlikely(!message->msg_control ||
                 message->msg_controllen - writer->used < CMSG_SPACE(size))) {
        writer->used = put_truncated(message, writer->used,
                                     &(struct cmsghdr){CMSG_LEN(size), level, type}, data);
        return;
    }
    memcpy(mempcpy((char *)message->msg_control + writer->used, &header, sizeof(header)), data,
           size);
    writer->used += CMSG_SPACE(size);
}

static void put_int(struct writer *writer, int level, int type, int value)
{
    put(writer, level, type, &value, sizeof(value));
}

static const struct interface *arrival_interface(const struct writer *writer)
{
    return &writer->socket->engine->shared->interfaces.entries[writer->packet->interface];
}

/* Of an IPv4 datagram, Linux records this on arrival or never. */
static int arrival_index(const struct writer *writer)
{
    return writer->packet->queued.has_pktinfo || !ip_is_v4(&writer->packet->destination)
               ? arrival_interface_index(writer->socket->engine->shared, writer->mbuf)
               : 0;
}

static void put_timestamp(struct writer *writer)
{
    if (!(writer->flags & (FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS)))
        return;

    /* The option may have been set after the datagram came. */
    uint64_t arrived_ns = writer->packet->queued.arrived_ns;
    struct timespec time = timespec_from_ns(arrived_ns ? arrived_ns : clock_real_ns());
    struct timeval coarse = {time.tv_sec, time.tv_nsec / NS_PER_US};

    if (writer->flags & FLAG_TIMESTAMP_NS)
        put(writer, SOL_SOCKET, SCM_TIMESTAMPNS, &time, sizeof(time));
    else
        put(writer, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof(coarse));
}

static struct ip_address address_for_reply(const struct writer *writer)
{
    const struct interface_table *interfaces = &writer->socket->engine->shared->interfaces;
    const struct packet *packet = writer->packet;

    if ((writer->message->msg_flags & MSG_ERRQUEUE) || !packet->queued.has_pktinfo)
        return ip_any(FAMILY_IPV4);
    if (packet->kind == DESTINATION_LOCAL)
        return packet->destination;
    if (route_classify(interfaces, &packet->source) == DESTINATION_LOCAL)
        return packet->source;
    return interface_source_for(arrival_interface(writer), &packet->source);
}

static void put_ipv4_fields(struct writer *writer)
{
    const struct packet *packet = writer->packet;

    if (writer->flags & FLAG_IP_PKTINFO) {
        struct ip_address own = address_for_reply(writer);
        struct in_pktinfo info = {
            arrival_index(writer), {ip_to_v4(&own)}, {ip_to_v4(&packet->destination)}};

        put(writer, SOL_IP, IP_PKTINFO, &info, sizeof(info));
    }
    if (writer->flags & FLAG_IP_RECVTTL)
        put_int(writer, SOL_IP, IP_TTL, packet->ttl);
    if (writer->flags & FLAG_IP_RECVTOS)
        put(writer, SOL_IP, IP_TOS, &packet->tos, sizeof(packet->tos));
}

static void put_ip_fields(struct writer *writer)
{
    const struct packet *packet = writer->packet;

    if (writer->flags & FLAG_IPV6_RECVPKTINFO) {
        struct in6_pktinfo info = {.ipi6_ifindex = (unsigned)arrival_index(writer)};

        memcpy(&info.ipi6_addr, &packet->destination, sizeof(info.ipi6_addr));
        put(writer, SOL_IPV6, IPV6_PKTINFO, &info, sizeof(info));
    }
    if (ip_is_v4(&packet->destination)) {
        put_ipv4_fields(writer);
        return;
    }
    if (writer->flags & FLAG_IPV6_RECVHOPLIMIT)
        put_int(writer, SOL_IPV6, IPV6_HOPLIMIT, packet->ttl);
    if (writer->flags & FLAG_IPV6_RECVTCLASS)
        put_int(writer, SOL_IPV6, IPV6_TCLASS, packet->tos);
}

static struct writer writer_for(const struct socket *socket, struct rte_mbuf *mbuf,
                                struct msghdr *message)
{
    return (struct writer){socket,  mbuf, packet_of(mbuf), load_relaxed(&socket->sock->flags),
                           message, 0};
}

FLATTEN NOINLINE void cmsg_write(const struct socket *socket, struct rte_mbuf *datagram,
                                 struct msghdr *message)
{
    struct writer writer = writer_for(socket, datagram, message);

    put_timestamp(&writer);
    if ((writer.flags & FLAG_RXQ_OVFL) && writer.packet->queued.drops_before)
        put_int(&writer, SOL_SOCKET, SO_RXQ_OVFL, (int)writer.packet->queued.drops_before);
    if ((writer.flags & FLAG_GRO) && (writer.packet->flags & PACKET_SEGMENTED))
        put_int(&writer, SOL_UDP, UDP_GRO, datagram->tso_segsz);
    put_ip_fields(&writer);
    message->msg_controllen = writer.used;
}

void cmsg_write_error(const struct socket *socket, struct rte_mbuf *entry,
                      const struct extended_error *extended, struct msghdr *message)
{
    struct writer writer = writer_for(socket, entry, message);
    struct {
        struct sock_extended_err error;
        union socket_address offender;
    } report = {.error = {.ee_errno = (uint32_t)extended->error.number,
                          .ee_origin = SO_EE_ORIGIN_LOCAL,
                          .ee_type = extended->error.type,
                          .ee_code = extended->error.code,
                          .ee_info = extended->error.info}};

    memset(&report.offender, 0, sizeof(report.offender));
    put_timestamp(&writer);
    if (!extended->is_local) {
        report.error.ee_origin =
            ip_is_v4(&extended->to.address) ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6;
        address_make(&report.offender, socket->is_ipv6, &writer.packet->source, 0,
                     arrival_interface(&writer)->index);
        put_ip_fields(&writer);
    }
    if (socket->is_ipv6)
        put(&writer, SOL_IPV6, IPV6_RECVERR, &report, sizeof(report));
    else
        put(&writer, SOL_IP, IP_RECVERR, &report,
            sizeof(report.error) + sizeof(report.offender.v4));
    message->msg_controllen = writer.used;
}
