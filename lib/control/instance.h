/* SPDX-License-Identifier: BSD-3-Clause */
/* A running instance: everything that udpdk_init() makes and udpdk_cleanup() undoes. */
#pragma once

#include "lib/config/config.h"
#include "lib/control/poller.h"

struct instance {
    struct config config;
    bool is_client; /* it has joined another process's, and has little more than `shared` */
    bool is_trial;  /* see START_TRIAL */
    struct runtime runtime;
    struct device devices[MAX_PORTS];
    struct rte_mempool *pool;
    unsigned free_at_start; /* buffers, once the devices had filled their rings */
    struct shared *shared;
    struct poller poller;
    struct supervisor *supervisor;
};
