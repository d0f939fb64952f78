/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's side of a socket's control calls. Those that return an int give 0 or -errno. */
#pragma once

#include "poller/engine/engine.h"
#include "poller/net/errors.h"
#include "poller/net/groups.h"

/* ---- Under engine_lock() ---- */

/* Makes a sock as new. Nothing in the engine may lead to it. */
void sock_reset(const struct shared *shared, struct sock *sock);

void sock_unbind(struct shared *shared, struct sock *sock);

/* After the sockets at a place in the L4 switch have changed, or their options. */
void socks_changed_on_port(struct shared *shared, unsigned place);

/* ---- These take that lock. `engine` is the one that sends for the sock. ---- */

/* UDPDK_STEERING. */
int sock_set_steering(struct engine *engine, struct sock *sock, int by);

/* Unbinds it, and drops what it has received. What it has sent stays queued. */
void sock_close(struct engine *engine, struct sock *sock);

/* Makes a closed sock free for reuse. -EBUSY while its TX ring holds datagrams. */
int sock_reclaim(struct engine *engine, struct sock *sock);
