/* SPDX-License-Identifier: BSD-3-Clause */
/* How a client has its owner do what needs the engine's lock or DPDK's heap. */
#pragma once

#include "lib/client/protocol.h"

struct socket;

/* Names the connection. -1: there is none. */
void asking_direct_to(int connection);

/*
 * Returns the answer's result, or -ENETDOWN. `*fd`, unless that is NULL, goes with the request if
 * it is not negative, and is replaced by the answer's descriptor or -1. Not a cancellation point.
 */
int client_request(const struct client_request *request, struct client_answer *answer, int *fd);

static inline int client_request_only(const struct client_request *request)
{
    return client_request(request, &(struct client_answer){0}, NULL);
}

/*
 * For a request that changes a socket, whose lock must be held. `data` and `size` are as the
 * application gave them.
 */
int client_request_change(struct socket *socket, struct client_request *request, const void *data,
                          socklen_t size);

/* The same, but it takes the lock. */
int lock_and_ask(struct socket *socket, struct client_request *request, const void *data,
                 socklen_t size);

/* heap_alloc() and heap_free(), for any member. */
void *member_alloc(size_t size);
void member_free(void *memory);

/* Through the client's rings. The first returns how many it has got. */
unsigned client_draw(const struct shared *shared, struct rte_mbuf **mbufs, unsigned count);
void client_deposit(const struct shared *shared, struct rte_mbuf *const *mbufs, unsigned count);
