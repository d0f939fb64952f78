/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What udpdk-monitor has found of the host's firewall, NAT, IPsec, tc and rp_filter. A thread
 * receives its reports, updates the XDP programs, and invalidates the senders' cached routes.
 *
 * For the owner. The lock here comes before the engine's.
 */
#pragma once

#include "lib/host/links.h"
#include "lib/monitor/report.h"

/* Returns once the first report applies. Without a monitor, every flow is the kernel's. */
void host_policy_start(struct shared *shared, struct host_view *view, const struct links *links,
                       bool is_daemon);
void host_policy_stop(void);
void host_policy_disown(void);

/* After the links have changed. */
void host_policy_follow_links(const struct links *links);

/* Returns once the policy covers the client's cgroup. A `pid` of zero: it has gone. */
void host_policy_follow_client(unsigned number, pid_t pid);

/* Call the first every timer period while the second is true. */
void host_policy_run_timers(void);
bool host_policy_needs_timer(void);

/* Has the kernel confirm a neighbour, which needs the monitor's privilege. */
void host_policy_probe_neighbour(int index, const struct ip_address *address);

/* The callback is called after each report, without any lock. */
void host_policy_on_change(void (*callback)(void));
