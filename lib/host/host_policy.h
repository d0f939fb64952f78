/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What udpdk-monitor has found of the host's firewall, NAT, IPsec, tc and rp_filter. A thread
 * receives its reports, updates the XDP programs, and invalidates the senders' cached routes.
 *
 * The lock here comes after that of host.c, and before the engine's. It is a lock of its own so
 * that a change of policy never waits for senders' netlink queries. A reason is never freed.
 */
#pragma once

#include "lib/host/links.h"
#include "lib/monitor/report.h"

/* Returns once the first report applies. Without a monitor, every flow is the kernel's. */
void host_policy_start(struct shared *shared, const struct links *links);
void host_policy_stop(void);
void host_policy_disown(void);

/* After the links have changed. */
void host_policy_follow_links(const struct links *links);

/* Call the first every timer period while the second is true. */
void host_policy_run_timers(void);
bool host_policy_needs_timer(void);

/*
 * Records that a flow is ours: udpdk is about to send on it, or one of its sockets has received on
 * it through the kernel. The second matters only while the host masquerades.
 */
void host_policy_add_flow(unsigned port, struct endpoint local, struct endpoint peer, bool is_sent);
bool host_policy_masquerades(void);

/* The callback is called after each report, without any lock. */
void host_policy_on_change(void (*callback)(void));

bool host_policy_is_obeyed(unsigned port);

/* Why the kernel must carry the flow, or NULL. `table` is a port, or REPORT_LOOPBACK. */
const char *host_policy_reason(unsigned table, struct endpoint local, struct endpoint peer);

/* Why nothing may be sent to the peer past the kernel, or NULL. Ports of zero: a raw socket. */
const char *host_policy_block_reason(unsigned port, struct endpoint local, struct endpoint peer);

/* Whether the firewall may drop the ICMP errors about a flow that conntrack has not seen. */
bool host_policy_tracks(unsigned port);

/* The same as host_policy_reason(), if it holds for every peer. */
const char *host_policy_reason_for_all(unsigned port, struct endpoint local);
