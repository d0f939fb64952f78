/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/netlink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct netlink {
    struct mnl_socket *socket;
    netlink_visitor *visit;
    void *context;
    /* Not on the stack, which may be an application thread's. One nftables rule can fill it. */
    char buffer[1 << 17];
};

struct netlink *netlink_open(int bus, const int *groups)
{
    struct netlink *netlink = malloc(sizeof(*netlink));

    if (!netlink)
        return NULL;
    netlink->socket = mnl_socket_open2(bus, SOCK_CLOEXEC | SOCK_NONBLOCK);

    int result = netlink->socket ? mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID) : -1;

    for (; result == 0 && groups && *groups; groups++)
        result = mnl_socket_setsockopt(netlink->socket, NETLINK_ADD_MEMBERSHIP, (void *)groups,
                                       sizeof(*groups));
    if (result == 0)
        return netlink;
    netlink_close(netlink);
    return NULL;
}

void netlink_close(struct netlink *netlink)
{
    if (netlink && netlink->socket)
        mnl_socket_close(netlink->socket);
    free(netlink);
}

int netlink_fd(const struct netlink *netlink)
{
    return netlink ? mnl_socket_get_fd(netlink->socket) : -1;
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    /* libmnl 1.0.4 leaves the padding of attributes as it finds it. */
    struct nlmsghdr *header = mnl_nlmsg_put_header(memset(request, 0, sizeof(*request)));

    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(header, size);
}

static int on_data(const struct nlmsghdr *message, void *context)
{
    const struct netlink *netlink = context;

    if (netlink->visit)
        netlink->visit(message, netlink->context);
    return MNL_CB_OK;
}

/* Both kinds start with an errno. libmnl's own handler takes any end of a dump as a success. */
static int on_end(const struct nlmsghdr *message, void *context)
{
    (void)context;
    errno = -*(const int *)mnl_nlmsg_get_payload(message);
    return errno > 0 ? MNL_CB_ERROR : MNL_CB_STOP;
}

/* Reads one datagram. Returns 1, or 0 if it ends a reply, or a negative errno. */
static int receive(struct netlink *netlink, netlink_visitor *visit, void *context)
{
    mnl_cb_t ends[NLMSG_MIN_TYPE] = {[NLMSG_ERROR] = on_end, [NLMSG_DONE] = on_end};
    ssize_t size = mnl_socket_recvfrom(netlink->socket, netlink->buffer, sizeof(netlink->buffer));

    netlink->visit = visit;
    netlink->context = context;

    int state = size < 0 ? MNL_CB_ERROR
                         : mnl_cb_run2(netlink->buffer, (size_t)size, 0, 0, on_data, netlink, ends,
                                       NLMSG_MIN_TYPE);

    return state == MNL_CB_ERROR ? -errno : state == MNL_CB_OK;
}

/* The kernel has replied when the send returns, and each read makes it write more of a dump. */
int netlink_query(struct netlink *netlink, const union netlink_request *request,
                  netlink_visitor *visit, void *context)
{
    bool has_end = request->header.nlmsg_flags & (NLM_F_DUMP | NLM_F_ACK);
    int result;

    if (!netlink)
        return -EBADF;
    if (mnl_socket_sendto(netlink->socket, request, request->header.nlmsg_len) < 0)
        return -errno;
    do
        result = receive(netlink, visit, context);
    while (result > 0 && has_end);
    /* The rest of a failed dump must not pass for the next reply. */
    while (result < 0 && has_end && recv(netlink_fd(netlink), NULL, 0, MSG_TRUNC) > 0)
        continue;
    return result < 0 ? result : 0;
}

int netlink_drain(struct netlink *netlink, netlink_visitor *visit, void *context)
{
    for (int loss = 0;;) {
        int result = receive(netlink, visit, context);

        if (result == -ENOBUFS || result == -ENOSPC)
            loss = -ENOBUFS;
        else if (result < 0)
            return loss;
    }
}

static int index_attribute(const struct nlattr *attribute, void *context)
{
    struct attributes *attributes = context;

    if (mnl_attr_get_type(attribute) < MNL_ARRAY_SIZE(attributes->at))
        attributes->at[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

struct attributes attributes_of(const struct nlmsghdr *message, size_t header_size)
{
    struct attributes attributes = {0};

    mnl_attr_parse(message, (unsigned)header_size, index_attribute, &attributes);
    return attributes;
}

struct attributes attributes_in(const struct nlattr *nest)
{
    struct attributes attributes = {0};

    if (nest)
        mnl_attr_parse_nested(nest, index_attribute, &attributes);
    return attributes;
}

uint32_t attribute_u32(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_u32(attribute) : 0;
}

uint32_t attribute_be32(const struct nlattr *attribute)
{
    return ntohl(attribute_u32(attribute));
}

const char *attribute_text(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_str(attribute) : "";
}
