/* SPDX-License-Identifier: BSD-3-Clause */
/* Netlink requests, and their answers' attributes. */
#pragma once

#include "lib/monitor/flows.h"

#include <libmnl/libmnl.h>

union request {
    struct nlmsghdr header;
    char bytes[1024];
};

/* Returns the fixed header, which has `size` bytes. */
void *query_begin(union request *request, uint16_t type, bool is_dump, size_t size);

typedef void query_visitor(const struct nlmsghdr *message, void *context);

/* Visits each message of the answer. 0 or a negative errno. A visitor may not make a query. */
int query_run(int bus, union request *request, query_visitor *visit, void *context);

/* The same, and the messages are kept in the arena. */
struct messages LIST_OF(const struct nlmsghdr *);
int query_collect(int bus, union request *request, struct messages *messages);

/* A socket that does not block, for the notices of these groups, which end with a zero. Or NULL. */
struct mnl_socket *query_listen(int bus, const int *groups);

/* Visits all that have come. False if some were lost. */
bool query_drain(struct mnl_socket *socket, query_visitor *visit, void *context);

/* By type. */
struct attributes {
    const struct nlattr *at[32];
};

struct attributes attributes_of(const struct nlmsghdr *message, size_t header_size);

/* These take NULL as an attribute that is empty, or zero. */
struct attributes attributes_in(const struct nlattr *nest);
uint32_t attribute_u32(const struct nlattr *attribute);
uint32_t attribute_be32(const struct nlattr *attribute);
bits attribute_bits(const struct nlattr *attribute);
const char *attribute_text(const struct nlattr *attribute);

/* The local address in a message of RTM_NEWADDR. */
bits address_in(const struct nlmsghdr *message);
