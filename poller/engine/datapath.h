/* SPDX-License-Identifier: BSD-3-Clause */
/* What the application's threads see of the engine while they send, receive and wait. */
#pragma once

#include "poller/engine/engine.h"
#include "poller/net/errors.h"
#include "poller/net/split.h"
#include "poller/net/template.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"
#include "poller/shm/shared_queue.h"

#include <poll.h>

/*
 * ---- tx.c ----
 *
 * A sender hands over datagrams in one of three forms: a finished frame, made from a header
 * template; a chain of those, for UDP_SEGMENT; or an IP payload with its metadata, which takes the
 * QoS stage and the exception path.
 */

/*
 * Passes up to a burst from a socket to the ports, skipping its TX ring. Returns how many it has
 * taken: none if the ring has older ones or the engine is busy. With `more`, the frames stay in the
 * ports' backlogs until a later send, the next poll or the poller's deadline.
 */
unsigned engine_send(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                     unsigned count, uint64_t now, bool more);

/*
 * Brings a template up to the engine's generation, as template_make() does. It is left unusable
 * while the QoS stage is on, and also stale if the engine is busy.
 */
void engine_make_template(struct engine *engine, struct header_template *template,
                          const struct packet *packet, const struct udp_header *ports,
                          uint64_t now);

/*
 * With the first engine's lock held: delivers an IP payload to this instance's sockets. NULL counts
 * a drop. The sender's counters have the datagram already if a copy `has_left` by a port.
 */
void engine_send_local(struct engine *first, struct sock *sender, struct rte_mbuf *mbuf,
                       bool has_left);

/* ---- rx_wakeup.c: sleeping until a port has a packet, without the engine's lock ---- */

/* Whether every port can end a sleep in this process. */
bool rx_wakeup_is_possible(const struct shared *shared);

/* Whether that can be depended on. Drivers' receive interrupts vary too much, and only hasten. */
bool rx_wakeup_is_reliable(const struct shared *shared);

/*
 * Fills in PORT_SIGNALS descriptors for each port. False if packets have come meanwhile: do not
 * sleep then. Call rx_wakeup_disarm() either way.
 */
bool rx_wakeup_arm(struct engine *engine, struct pollfd *fds);
void rx_wakeup_disarm(struct engine *engine, const struct pollfd *fds);
