/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling a socket that what it sent did not arrive: SO_ERROR, and the error queue. */
#pragma once

#include "poller/shm/engine.h"
#include "wire/icmp.h"

/*
 * An entry of the error queue starts with this. The datagram's first bytes follow, and its struct
 * packet is that of the ICMP message.
 */
struct extended_error {
    struct icmp_error error;
    struct endpoint to;
    bool is_local; /* no ICMP message: the send itself failed */
};

/* All of these need the engine's lock. */

/* `message` holds the quoted payload, and stays the caller's. -ENOENT if no socket sent that. */
int errors_report(struct engine *engine, struct rte_mbuf *message, const struct icmp_error *error,
                  const struct icmp_quote *quote);

/*
 * As if we had sent ourselves an ICMP message. `payload` holds the datagram's, and stays the
 * caller's, but its struct packet is overwritten.
 */
void errors_report_unreachable(struct engine *engine, struct rte_mbuf *payload,
                               const struct icmp_quote *quote, enum icmp_unreachable what);

/* Queues an error that says that a send has failed with EMSGSIZE, if the socket asks for errors. */
void errors_report_too_long(struct engine *engine, struct sock *sock, const struct endpoint *to,
                            unsigned mtu);

/* Takes the oldest entry, and sets SO_ERROR by the next. NULL if there is none. */
struct rte_mbuf *errors_take(struct engine *engine, struct sock *sock);

void errors_purge(struct engine *engine, struct sock *sock);
