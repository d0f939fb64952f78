/* SPDX-License-Identifier: BSD-3-Clause */
/* What an instance has when udpdk-daemon runs it, and not an application. */
#pragma once

#include "lib/owner/parties.h"

struct service {
    bool is_on_demand;        /* a client has started it, and it ends with the last one */
    const char *default_name; /* in place of PROGRAM-PID, or NULL */
    uid_t uid;                /* that it runs as, if root has started it */
    gid_t gid;
    struct parties *parties; /* these two outlast a restart */
    int saved_policy;

    /* Any thread may ask for these. */
    void (*end)(void);
    void (*restart)(void);
    /* To attach to an interface again: restarts, unless another XDP program is in the way. */
    void (*reattach)(unsigned xdp_index);
};
