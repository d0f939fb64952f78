/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/netlink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct netlink {
    int fd;
    bool is_borrowed;
    netlink_visitor *visit;
    void *context;
    /* Not on the stack, which may be an application thread's. One nftables rule can fill it. */
    char buffer[1 << 17];
};

int netlink_socket(int bus)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, bus);
}

struct netlink *netlink_borrow(int fd)
{
    struct netlink *netlink = fd < 0 ? NULL : malloc(sizeof(*netlink));

    if (netlink) {
        netlink->fd = fd;
        netlink->is_borrowed = true;
    }
    return netlink;
}

struct netlink *netlink_open(int bus, const int *groups)
{
    const struct sockaddr_nl any = {.nl_family = AF_NETLINK};
    int fd = netlink_socket(bus);
    int result = fd < 0 ? -1 : bind(fd, (const struct sockaddr *)&any, sizeof(any));

    for (; result == 0 && groups && *groups; groups++)
        result = setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, groups, sizeof(*groups));

    struct netlink *netlink = result == 0 ? netlink_borrow(fd) : NULL;

    if (netlink)
        netlink->is_borrowed = false;
    else if (fd >= 0)
        close(fd);
    return netlink;
}

void netlink_close(struct netlink *netlink)
{
    if (netlink && !netlink->is_borrowed)
        close(netlink->fd);
    free(netlink);
}

int netlink_fd(const struct netlink *netlink)
{
    return netlink ? netlink->fd : -1;
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    /* libmnl 1.0.4 leaves the padding of attributes as it finds it. */
    struct nlmsghdr *header = mnl_nlmsg_put_header(memset(request, 0, sizeof(*request)));

    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(header, size);
}

void netlink_put_address(union netlink_request *request, uint16_t type,
                         const struct ip_address *address)
{
    struct ip_address bytes;

    ip_write(&bytes, address);
    mnl_attr_put(&request->header, type, ip_size(ip_family_of(address)), &bytes);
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
    ssize_t size = recv(netlink->fd, netlink->buffer, sizeof(netlink->buffer), MSG_TRUNC);

    if (size > (ssize_t)sizeof(netlink->buffer))
        return -ENOSPC;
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
    if (send(netlink->fd, request, request->header.nlmsg_len, 0) < 0)
        return -errno;
    do
        result = receive(netlink, visit, context);
    while (result > 0 && has_end);
    /* The rest of a failed dump must not pass for the next reply. */
    while (result < 0 && has_end && recv(netlink->fd, NULL, 0, MSG_TRUNC) > 0)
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
