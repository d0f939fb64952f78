/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * All that the application and the poller share. It lies in DPDK's memory, which both map at the
 * same address. It holds no function pointer, and no pointer to either process's own memory.
 */
#pragma once

#include "poller/shm/client.h"
#include "poller/shm/fragment_owner.h"
#include "poller/shm/ip_id.h"
#include "poller/shm/path_mtu.h"
#include "poller/shm/policy.h"
#include "poller/shm/port.h"
#include "poller/shm/route.h"
#include "poller/shm/sock.h"
#include "poller/shm/tunnel.h"
#include "poller/shm/wake.h"

struct engine;

enum { BUILD_SIZE = 64 };

struct shared {
    char build[BUILD_SIZE]; /* of the library; stays the first member */

    /* Fixed once the instance runs. */
    struct rte_mempool *pool;
    struct engine *engines[MAX_ENGINES];
    unsigned engine_count;
    unsigned port_count;
    uint32_t spin_us;
    unsigned loop_count;           /* of the poller. Loop N runs engines N, N + loop_count.... */
    int loop_cores[MAX_ENGINES];   /* -1 for one that may run anywhere */
    bool poller_spins;             /* the loops have those cores to themselves */
    bool poller_is_confined;       /* to one core, which it shares */
    int raw_sockets[FAMILY_COUNT]; /* the application's, for reinject(); or -1 */
    struct interface_table interfaces;
    struct tunnel_table tunnels;

    _Atomic bool has_adopted; /* some socket, from a program that knows nothing of udpdk */
    _Atomic bool stopping;    /* tells the poller to end */
    _Atomic bool failed; /* the poller died with an engine locked; nothing may touch it again */

    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t poller_beats; /* see POLLER_HEARTBEAT_MS */

    /* Changed under engine_lock(), which stops all engines. So they read these with no lock of
     * their own. */
    alignas(RTE_CACHE_LINE_SIZE) struct port ports[MAX_PORTS];
    struct path_table paths;
    struct l4_switch l4_switch;
    struct group_table groups;
    struct client_table clients;
    struct policy policy;

    struct ip_ids ip_ids;
    struct spill_memory spill_memory;
    struct fragment_owners fragment_owners;
    struct sleepers sleepers;
    struct sock socks[MAX_SOCKETS];
};
