/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Same-host peers: processes that name one folder exchange a flow's datagrams through a ring, once
 * they have proved that the network would carry them between the same two sockets. See proof.h.
 *
 * No thread serves them. Their descriptors are in the monitor's set (lib/fd/ksock_poll.h), which
 * the program's own calls poll. The rest need the table's lock.
 */
#pragma once

#include "poller/base/log.h"

/* Makes the folder if it is missing, and checks it. An empty name passes. It needs no lock. */
int peers_check(const char *folder, struct problem *problem);

/* Before any socket is opened. Call peers_stop() after a failure too. */
int peers_start(const char *folder, struct problem *problem);

/* After the sockets and the monitor's set have been closed. */
void peers_stop(void);

/* With calls paused. The second runs once the child has a monitor's set of its own. */
void peers_before_fork(void);
int peers_after_fork_in_child(void);
