/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of a socket's datagrams go through the kernel and why, for the log and for udpdk-ctl. */
#pragma once

#include "lib/kernel/kernel.h"

enum socket_path { PATH_UDPDK, PATH_BOTH, PATH_KERNEL };

/* With the socket's lock held. `*reason` is NULL for PATH_UDPDK. */
enum socket_path explain_path(const struct socket *socket, const char **reason);

/* Says so if the host's policy leaves nothing of the socket to udpdk. With its lock held. */
void explain_binding(struct socket *socket);

/* The same for every socket, after the policy has changed. */
void explain_all(void);

/* For the send that is about to go to the kernel socket. It is said only if the kernel takes it. */
static inline void explain_next_send(const struct socket *socket, const char *reason)
{
    store_relaxed(&((struct socket *)socket)->ksock.next_reason, reason);
}

/* `reason` replaces that one, unless it is NULL. */
void explain_sent(struct socket *socket, int result, const char *reason);
void explain_received(struct socket *socket, struct endpoint peer);
