/* SPDX-License-Identifier: BSD-3-Clause */
/* What the owner does for one client, and takes back when it has gone. */
#pragma once

#include "lib/client/protocol.h"

#include <sys/types.h>

struct pointers {
    void **entries;
    size_t count;
    size_t room;
};

struct client_state {
    struct shared *shared;
    unsigned number;
    pid_t pid;
    bool has_left;
    bool has_socket[MAX_SOCKETS];
    bool has_sleeper_doorbell[MAX_SLEEPER_DOORBELLS];
    struct pointers memory;
    struct pointers readyfds;
};

/* Takes over `*fd`, and replaces it by one for the answer, which stays ours, or by -1. */
struct client_answer client_state_serve(struct client_state *client_state,
                                        const struct client_request *request, int *fd);

/* The client has gone, at whatever point. */
void client_state_end(struct client_state *client_state);

void client_state_free(struct client_state *client_state);
