/* SPDX-License-Identifier: BSD-3-Clause */
/* What the owner does for one client, and takes back when it has gone. It trusts no request. */
#pragma once

#include "lib/client/protocol.h"

#include <sys/types.h>

/* An epoll set's or an item's shared half. */
struct allocation {
    void *memory;
    size_t size;
    int slot; /* of the socket on whose list it is, or -1 */
};

struct client_state {
    struct shared *shared;
    unsigned holder;
    pid_t pid;
    bool is_dormant; /* since a fork, it has not used its sockets */
    unsigned socket_count;
    bool has_socket[MAX_SOCKETS];
    bool has_sleeper_doorbell[MAX_SLEEPER_DOORBELLS];
    struct allocation *allocations;
    size_t allocation_count;
    size_t allocation_room;
};

/* `given` came with the request, or is -1. `*fd` is set to one for the answer, which is to be
 * closed. */
struct client_answer client_state_serve(struct client_state *client,
                                        const struct client_request *request, int given, int *fd);

/* Gives the child of a fork its parent's sockets. NULL stands for the owner, which holds the
 * table's lock. */
int client_state_inherit(struct client_state *child, const struct client_state *parent);

/*
 * Gives the kernel what is queued for the sockets that it shares with other processes, since one
 * of them cannot be served. `for_good`: and all that comes later.
 */
void client_state_hand_over_shared(const struct client_state *client, bool for_good);

/* The client has gone, at whatever point. */
void client_state_end(struct client_state *client);

void client_state_free(struct client_state *client);
