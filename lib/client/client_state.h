/* SPDX-License-Identifier: BSD-3-Clause */
/* What the landlord does for one tenant, and takes back when it has gone. */
#pragma once

#include "lib/client/protocol.h"

#include <sys/types.h>

struct holdings {
    void **entries;
    size_t count;
    size_t room;
};

struct lease {
    struct shared *shared;
    unsigned number;
    pid_t pid;
    bool has_given_notice;
    bool has_socket[MAX_SOCKETS];
    bool has_sleeper_bell[MAX_SLEEPER_BELLS];
    struct holdings memory;
    struct holdings beacons;
};

/* Takes over `*fd`, and replaces it by one for the answer, which stays ours, or by -1. */
struct tenant_answer lease_serve(struct lease *lease, const struct tenant_request *request,
                                 int *fd);

/* The tenant has gone, at whatever point. */
void lease_end(struct lease *lease);

void lease_free(struct lease *lease);
