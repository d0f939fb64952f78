/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeping conntrack and udpdk aware of each other's UDP flows. The rules alone do not show which
 * flows NAT applies to: the rule may be gone, and replies to a masqueraded container come to any
 * port of this host's address.
 */
#pragma once

#include "lib/monitor/report.h"
#include "poller/base/netlink.h"

/* Listens for new connections that have NAT. NULL if the kernel has no conntrack. */
struct netlink *conntrack_listen(void);

/* Rebuilds the report's `translated` from conntrack's table. */
void conntrack_read_all(struct monitor_report *report);

/* Adds the announced connections, and calls `notify` for each. -ENOBUFS: some were lost. */
int conntrack_read_events(struct netlink *socket, struct monitor_report *report,
                          void (*notify)(const struct host_flow *flow));

/*
 * Makes or renews the entries that the kernel would have for flows that udpdk has sent on, so that
 * their answers count as established, and NAT gives their ports to nobody else. Only for those that
 * the report calls untouched in every state, to which an entry grants nothing now.
 */
void conntrack_record(const struct monitor_report *report, const struct monitor_command *command);
