/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/query.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_addr.h>
#include <string.h>

struct visit {
    query_visitor *visitor;
    void *context;
};

static union {
    struct nlmsghdr header;
    char bytes[1 << 17];
} buffer;

void *query_begin(union request *request, uint16_t type, bool is_dump, size_t size)
{
    memset(request, 0, sizeof(*request));

    struct nlmsghdr *header = mnl_nlmsg_put_header(request);

    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | (is_dump ? NLM_F_DUMP : NLM_F_ACK);
    return mnl_nlmsg_put_extra_header(header, size);
}

static int pass_on(const struct nlmsghdr *message, void *context)
{
    const struct visit *visit = context;

    visit->visitor(message, visit->context);
    return MNL_CB_OK;
}

/* Both begin with the error. libmnl's own handler takes any end of a dump as a success. */
static int end_answer(const struct nlmsghdr *message, void *context)
{
    (void)context;
    errno = -*(const int *)mnl_nlmsg_get_payload(message);
    return errno > 0 ? MNL_CB_ERROR : MNL_CB_STOP;
}

static int read_part(struct mnl_socket *socket, struct visit *visit)
{
    mnl_cb_t ends[NLMSG_MIN_TYPE] = {[NLMSG_ERROR] = end_answer, [NLMSG_DONE] = end_answer};
    ssize_t size = mnl_socket_recvfrom(socket, &buffer, sizeof(buffer));

    return size < 0
               ? MNL_CB_ERROR
               : mnl_cb_run2(&buffer, (size_t)size, 0, 0, pass_on, visit, ends, NLMSG_MIN_TYPE);
}

int query_run(int bus, union request *request, query_visitor *visit, void *context)
{
    static struct mnl_socket *sockets[MAX_LINKS];

    if (!sockets[bus] && !(sockets[bus] = mnl_socket_open2(bus, SOCK_CLOEXEC)))
        return -errno;

    int state = mnl_socket_sendto(sockets[bus], request, request->header.nlmsg_len) < 0
                    ? MNL_CB_ERROR
                    : MNL_CB_OK;

    while (state == MNL_CB_OK)
        state = read_part(sockets[bus], &(struct visit){visit, context});

    int result = state == MNL_CB_ERROR ? -errno : 0;

    /* The rest of a dump must not answer the next request. */
    if (result < 0 && (request->header.nlmsg_flags & NLM_F_DUMP)) {
        mnl_socket_close(sockets[bus]);
        sockets[bus] = NULL;
    }
    return result;
}

static void keep(const struct nlmsghdr *message, void *context)
{
    struct messages *messages = context;

    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers. */
    LIST_ADD(messages, memcpy(arena_alloc(message->nlmsg_len), message, message->nlmsg_len));
}

int query_collect(int bus, union request *request, struct messages *messages)
{
    return query_run(bus, request, keep, messages);
}

struct mnl_socket *query_listen(int bus, const int *groups)
{
    struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool is_ready = socket && mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID) == 0;

    for (; is_ready && *groups; groups++)
        is_ready = mnl_socket_setsockopt(socket, NETLINK_ADD_MEMBERSHIP, (void *)groups,
                                         sizeof(*groups)) == 0;
    if (socket && !is_ready)
        mnl_socket_close(socket);
    return is_ready ? socket : NULL;
}

bool query_drain(struct mnl_socket *socket, query_visitor *visit, void *context)
{
    bool is_whole = true;

    for (;;) {
        if (read_part(socket, &(struct visit){visit, context}) != MNL_CB_ERROR)
            continue;
        if (errno != ENOBUFS && errno != ENOSPC)
            return is_whole;
        is_whole = false;
    }
}

static int note_attribute(const struct nlattr *attribute, void *context)
{
    struct attributes *attributes = context;

    if (mnl_attr_get_type(attribute) < MNL_ARRAY_SIZE(attributes->at))
        attributes->at[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

struct attributes attributes_of(const struct nlmsghdr *message, size_t header_size)
{
    struct attributes attributes = {0};

    mnl_attr_parse(message, (unsigned)header_size, note_attribute, &attributes);
    return attributes;
}

struct attributes attributes_in(const struct nlattr *nest)
{
    struct attributes attributes = {0};

    if (nest)
        mnl_attr_parse_nested(nest, note_attribute, &attributes);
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

bits attribute_bits(const struct nlattr *attribute)
{
    return attribute
               ? bits_from(mnl_attr_get_payload(attribute), mnl_attr_get_payload_len(attribute))
               : 0;
}

const char *attribute_text(const struct nlattr *attribute)
{
    return attribute ? mnl_attr_get_str(attribute) : "";
}

bits address_in(const struct nlmsghdr *message)
{
    struct attributes address = attributes_of(message, sizeof(struct ifaddrmsg));

    return attribute_bits(address.at[address.at[IFA_LOCAL] ? IFA_LOCAL : IFA_ADDRESS]);
}
