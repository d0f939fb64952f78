/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeping conntrack and udpdk aware of each other's UDP flows. Of one that it translates, the rule
 * may be gone, or be about another host: the answers to a container that is masqueraded come to
 * this host's address, and to any port.
 */
#pragma once

#include "lib/monitor/report.h"
#include "poller/base/netlink.h"

/* For the notices of new ones. NULL if the kernel has none. */
struct netlink *conntrack_listen(void);

/* Sets the report's `translated` anew. */
void conntrack_read_all(struct monitor_report *report);

/* Adds those that have been announced, and calls `tell` for each. -ENOBUFS: some were lost. */
int conntrack_read_news(struct netlink *socket, struct monitor_report *report,
                        void (*tell)(const struct host_flow *flow));

/*
 * Makes or renews the entries that the kernel would have for flows that udpdk has sent on, so that
 * their answers count as established, and NAT gives their ports to nobody else. Only for those that
 * the report calls untouched in every state, to which an entry grants nothing now.
 */
void conntrack_record(const struct monitor_report *report, const struct monitor_order *order);
