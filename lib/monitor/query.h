/* SPDX-License-Identifier: BSD-3-Clause */
/* The survey's netlink requests, on one socket for each bus. */
#pragma once

#include "lib/monitor/flows.h"
#include "poller/base/netlink.h"

/* As netlink_query(). */
int query_run(int bus, const union netlink_request *request, netlink_visitor *visit, void *context);

/* The same, and the messages are kept in the arena. */
struct messages LIST_OF(const struct nlmsghdr *);
int query_collect(int bus, const union netlink_request *request, struct messages *messages);

/* Zero for NULL. */
bits attribute_bits(const struct nlattr *attribute);

/* The local address in a message of RTM_NEWADDR. */
bits address_in(const struct nlmsghdr *message);
