/* SPDX-License-Identifier: BSD-3-Clause */
/* The control messages of a send. */
#include "lib/socket/socket.h"

#include <netinet/udp.h>

/* One of them. The application's buffer need not be aligned. */
struct item {
    int level;
    int type;
    const char *data;
    size_t size;
};

static int read_number(const struct item *item, int least, int most, int *number)
{
    int value;

    if (item->size != sizeof(value))
        return -EINVAL;
    memcpy(&value, item->data, sizeof(value));
    if (value < least || value > most)
        return -EINVAL;
    *number = value;
    return 0;
}

static int read_ipv4(const struct item *item, struct dst_request *request)
{
    struct in_pktinfo info;

    if (item->type == IP_TTL)
        return read_number(item, 1, UINT8_MAX, &request->ttl);
    if (item->type == IP_TOS && item->size == 1) {
        request->tos = (uint8_t)item->data[0];
        return 0;
    }
    if (item->type == IP_TOS)
        return read_number(item, 0, UINT8_MAX, &request->tos);
    if (item->type != IP_PKTINFO || item->size != sizeof(info))
        return -EINVAL;
    memcpy(&info, item->data, sizeof(info));
    request->source = ip_from_v4(info.ipi_spec_dst.s_addr);
    if (info.ipi_ifindex)
        request->index = info.ipi_ifindex;
    return 0;
}

static int check_ipv6_source(const struct interface_table *interfaces,
                             const struct ip_address *source, int index)
{
    int slot = index ? interface_by_index(interfaces, index) : 0;

    if (slot < 0 || ip_is_any(source))
        return RTE_MIN(slot, 0);
    if (ip_needs_interface(source))
        return index && interface_has_address(&interfaces->entries[slot], source) ? 0 : -EINVAL;
    return route_classify(interfaces, source) == DESTINATION_LOCAL ? 0 : -EINVAL;
}

static int read_ipv6_pktinfo(const struct socket *socket, const struct item *item,
                             struct dst_request *request)
{
    struct in6_pktinfo info;

    if (item->size < sizeof(info))
        return -EINVAL;
    memcpy(&info, item->data, sizeof(info));

    struct ip_address source = ip_from_v6(&info.ipi6_addr);
    bool is_mapped = ip_is_v4(&request->to.address);
    int index = (int)info.ipi6_ifindex;

    if (ip_is_v4(&source) != is_mapped ||
        (!is_mapped && index && request->index && index != request->index))
        return -EINVAL;
    if (index)
        request->index = index;
    if (is_mapped || !ip_is_any(&source))
        request->source = source;
    /* The kernel knows the addresses that a kernel socket may use. */
    return is_mapped || ksock_exists(socket)
               ? 0
               : check_ipv6_source(&socket->engine->shared->interfaces, &source, request->index);
}

static int read_ipv6(const struct item *item, struct dst_request *request)
{
    int on = 0;

    if (item->type == IPV6_HOPLIMIT)
        return read_number(item, -1, UINT8_MAX, &request->ttl);
    if (item->type == IPV6_TCLASS)
        return read_number(item, -1, UINT8_MAX, &request->tos);
    if (item->type != IPV6_DONTFRAG || read_number(item, 0, 1, &on) < 0)
        return -EINVAL;
    request->dont_fragment = on;
    return 0;
}

static int read_udp(const struct item *item, struct dst_request *request)
{
    uint16_t size;

    if (item->type != UDP_SEGMENT || item->size != sizeof(size))
        return -EINVAL;
    memcpy(&size, item->data, sizeof(size));
    request->segment_size = size;
    return 0;
}

/* As in Linux, those for the other family or another protocol are skipped. */
static int read_item(const struct socket *socket, const struct item *item,
                     struct dst_request *request)
{
    bool is_ipv4 = ip_is_v4(&request->to.address);

    if (item->level == SOL_UDP)
        return socket->raw_protocol ? 0 : read_udp(item, request);
    if (item->level == SOL_SOCKET)
        return item->type == SCM_RIGHTS || item->type == SCM_CREDENTIALS ? 0 : -EINVAL;
    if (item->level == SOL_IPV6 && item->type == IPV6_PKTINFO && socket->is_ipv6)
        return read_ipv6_pktinfo(socket, item, request);
    if (item->level == SOL_IPV6 && !is_ipv4)
        return read_ipv6(item, request);
    return item->level == SOL_IP && is_ipv4 ? read_ipv4(item, request) : 0;
}

int dst_request_read_control(const struct socket *socket, const struct tx_message *message,
                             struct dst_request *request)
{
    const char *control = message->control;
    struct cmsghdr header;
    int result = 0;

    for (size_t at = 0; result == 0 && at + sizeof(header) <= message->control_size;
         at += CMSG_ALIGN(header.cmsg_len)) {
        memcpy(&header, control + at, sizeof(header));
        if (header.cmsg_len < sizeof(header) || header.cmsg_len > message->control_size - at)
            return -EINVAL;

        struct item item = {header.cmsg_level, header.cmsg_type, control + at + sizeof(header),
                            header.cmsg_len - sizeof(header)};

        result = read_item(socket, &item, request);
    }
    return result;
}
