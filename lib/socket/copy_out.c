/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/copy_out.h"

#include "lib/socket/cmsg_receive.h"
#include "poller/engine/datapath.h"

/* Returns how many bytes were copied, or -EFAULT. */
static NOINLINE ssize_t scatter(const struct rte_mbuf *mbuf, const struct iovec *parts,
                                size_t count)
{
    size_t copied = 0;

    for (size_t i = 0; i < count && copied < mbuf->pkt_len; i++) {
        size_t size = RTE_MIN(parts[i].iov_len, mbuf->pkt_len - copied);

        if (unlikely(!parts[i].iov_base && size > 0))
            return -EFAULT;
        if (size > 0)
            packet_read_at(mbuf, copied, parts[i].iov_base, size);
        copied += size;
    }
    return (ssize_t)copied;
}

/* Sets msg_flags. Returns what recvmsg() does. */
static ssize_t copy_payload(const struct rte_mbuf *mbuf, struct msghdr *message, int flags)
{
    const struct iovec *parts = message->msg_iov;
    uint32_t length = mbuf->pkt_len;

    if (likely(message->msg_iovlen == 1 && parts->iov_base && parts->iov_len >= length &&
               length == mbuf->data_len)) {
        message->msg_flags = flags & MSG_CMSG_CLOEXEC;
        memcpy(parts->iov_base, rte_pktmbuf_mtod(mbuf, const void *), length);
        return length;
    }

    ssize_t copied = scatter(mbuf, parts, message->msg_iovlen);

    if (copied < 0)
        return copied;
    message->msg_flags = (flags & MSG_CMSG_CLOEXEC) | (copied < length ? MSG_TRUNC : 0);
    return flags & MSG_TRUNC ? length : copied;
}

static int copy_address(const struct call *call, struct rte_mbuf *mbuf, const struct ip_address *ip,
                        uint16_t port, struct msghdr *message)
{
    union socket_address address;

    if (!message->msg_name)
        return 0;
    if (likely(!call->socket->is_ipv6 && (int)message->msg_namelen >= (int)sizeof(address.v4))) {
        /* Straight to its place: a copy of `address` would wait for the narrow stores to it. */
        struct sockaddr_in v4 = {AF_INET, port, {ip_to_v4(ip)}, {0}};

        memcpy(message->msg_name, &v4, sizeof(v4));
        message->msg_namelen = sizeof(v4);
        return 0;
    }

    int index = arrival_interface_index(call->shared, mbuf);

    if (likely((int)message->msg_namelen >= (int)sizeof(address.v6))) {
        struct sockaddr_in6 v6 = {AF_INET6, port,
                                  .sin6_scope_id = ip_needs_interface(ip) ? index : 0};

        memcpy(&v6.sin6_addr, ip, sizeof(*ip));
        memcpy(message->msg_name, &v6, sizeof(v6));
        message->msg_namelen = sizeof(v6);
        return 0;
    }
    return address_export(&address, address_make(&address, call->socket->is_ipv6, ip, port, index),
                          message->msg_name, &message->msg_namelen);
}

/* For SIOCGSTAMP. As in Linux, that is not told what a control message is. */
static NOINLINE void save_stamp(struct sock *sock, const struct packet *packet)
{
    int64_t stamp_ns = (int64_t)packet->queued.arrived_ns;

    if (sock_has(sock, FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS))
        return;
    if (stamp_ns == STAMP_UNTIMED && sock_has(sock, FLAG_KEEPS_STAMP))
        stamp_ns = (int64_t)clock_real_ns();
    store_relaxed(&sock->stamp_ns, stamp_ns);
}

ssize_t copy_out(const struct call *call, struct rte_mbuf *mbuf, struct msghdr *message, int flags)
{
    struct sock *sock = call->socket->sock;
    const struct packet *packet = packet_of(mbuf);
    ssize_t length = copy_payload(mbuf, message, flags);

    if (unlikely(length < 0))
        return length;
    if (unlikely(copy_address(call, mbuf, &packet->source, packet->queued.source_port, message)))
        return -EINVAL;
    if (unlikely(load_relaxed(&sock->stamp_ns) != STAMP_UNTIMED))
        save_stamp(sock, packet);
    /* Programs leave msg_control uninitialised if they have asked for nothing. */
    if (sock_has(sock, FLAGS_WITH_CONTROL_MESSAGES))
        cmsg_write(call->socket, mbuf, message);
    else
        message->msg_controllen = 0;
    return length;
}

ssize_t copy_out_error(const struct call *call, struct rte_mbuf *entry, struct msghdr *message,
                       int flags)
{
    struct sock *sock = call->socket->sock;
    struct extended_error error;

    packet_read(entry, &error, sizeof(error));
    packet_pull(entry, sizeof(error));

    ssize_t length = copy_payload(entry, message, flags & ~MSG_TRUNC);

    if (length < 0)
        return length;
    message->msg_flags |= MSG_ERRQUEUE;
    if (load_relaxed(&sock->stamp_ns) != STAMP_UNTIMED)
        save_stamp(sock, packet_of(entry));
    cmsg_write_error(call->socket, entry, &error, message);
    return copy_address(call, entry, &error.to.address, error.to.port, message) ?: length;
}
