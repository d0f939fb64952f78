/* SPDX-License-Identifier: BSD-3-Clause */
/* Netlink requests, notifications and attributes, over libmnl. One thread at a time on a socket. */
#pragma once

#include "wire/address.h"

#include <libmnl/libmnl.h>
#include <stdbool.h>

/* A socket that never blocks, with its receive buffer. */
struct netlink;

/* `groups` is NULL, or those to listen to with a zero at the end. NULL, with errno set, on failure.
 */
struct netlink *netlink_open(int bus, const int *groups);

/* The same in two steps. The descriptor stays the caller's, and a negative one gives NULL. */
int netlink_socket(int bus);
struct netlink *netlink_borrow(int fd);

/* These two take NULL, which has the descriptor -1. */
void netlink_close(struct netlink *netlink);
int netlink_fd(const struct netlink *netlink);

union netlink_request {
    struct nlmsghdr header;
    char bytes[512];
};

/* Starts a request. Returns its family's header, zeroed, which has `size` bytes. */
void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size);

void netlink_put_address(union netlink_request *request, uint16_t type,
                         const struct ip_address *address);

/* It may not use the socket that it is called for. */
typedef void netlink_visitor(const struct nlmsghdr *message, void *context);

/*
 * Visits each message of the reply. Returns 0 or a negative errno. A request that has no reply of
 * its own needs NLM_F_ACK. `netlink` and `visit` may be NULL.
 */
int netlink_query(struct netlink *netlink, const union netlink_request *request,
                  netlink_visitor *visit, void *context);

/* Visits the notifications that have come. Returns 0, or -ENOBUFS if some were lost. */
int netlink_drain(struct netlink *netlink, netlink_visitor *visit, void *context);

/* By type, and NULL where absent. */
struct attributes {
    const struct nlattr *at[48];
};

struct attributes attributes_of(const struct nlmsghdr *message, size_t header_size);

/* These take NULL as an attribute that is empty, or zero. */
struct attributes attributes_in(const struct nlattr *nest);
uint32_t attribute_u32(const struct nlattr *attribute);
uint32_t attribute_be32(const struct nlattr *attribute);
const char *attribute_text(const struct nlattr *attribute);
