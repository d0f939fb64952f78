/* SPDX-License-Identifier: BSD-3-Clause */
/* A running instance: everything that udpdk_init() makes and udpdk_cleanup() undoes. */
#pragma once

#include "lib/config/config.h"
#include "lib/control/poller.h"
#include "lib/owner/service.h"

/* How far a start goes. Each includes those before it. */
enum start_depth {
    START_CHECK, /* all that needs no EAL */
    /* All that a real start makes, but links never come up, ports are not polled, no XDP program is
     * attached and no client can join. */
    START_TRIAL,
    START_RUN,
};

struct instance {
    struct config config;
    const struct service *service; /* NULL unless udpdk-daemon runs it */
    bool is_client; /* it has joined another process's, and has nothing below but a name */
    enum start_depth depth;
    struct runtime runtime;
    struct device devices[MAX_PORTS];
    struct rte_mempool *pool;
    unsigned free_at_start; /* buffers, once the devices had filled their rings */
    struct shared *shared;
    struct poller poller;
    int control; /* the listener for udpdk-ctl */
    struct supervisor *supervisor;
};
