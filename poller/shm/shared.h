/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * All that the application and the poller share. It lies in DPDK's memory, which both map at the
 * same address. It holds no function pointer, and no pointer to either process's own memory.
 */
#pragma once

#include "poller/shm/fragment_owner.h"
#include "poller/shm/ip_id.h"
#include "poller/shm/path_mtu.h"
#include "poller/shm/policy.h"
#include "poller/shm/port.h"
#include "poller/shm/publications.h"
#include "poller/shm/route.h"
#include "poller/shm/sock.h"
#include "poller/shm/thread_cache.h"
#include "poller/shm/tunnel.h"
#include "poller/shm/wake.h"

struct engine;
struct host_view;

enum { BUILD_SIZE = 64 };

struct shared {
    char build[BUILD_SIZE]; /* of the library; stays the first member */

    /* Fixed once the instance runs. */
    struct rte_mempool *pool;
    struct engine *engines[MAX_ENGINES];
    unsigned engine_count;
    unsigned port_count;
    uint64_t ticks_per_us; /* for clock_set_rate() */
    uint32_t spin_us;
    unsigned loop_count;         /* of the poller. Loop N runs engines N, N + loop_count.... */
    int loop_cores[MAX_ENGINES]; /* -1 for one that may run anywhere */
    bool poller_spins;           /* the loops have those cores to themselves */
    bool poller_is_confined;     /* to one core, which it shares */
    struct interface_table interfaces;
    struct tunnel_table tunnels;
    struct host_view *host; /* the library's; see lib/host/view.h */

    _Atomic bool has_poller_process; /* which sends what the owner leaves behind */
    _Atomic bool is_ending;          /* the owner has dismissed its clients */
    _Atomic bool is_pool_kept;       /* a dismissed client goes on with it, for zero copy */
    _Atomic bool stopping;           /* tells the poller to end */
    _Atomic bool failed; /* the owner, or a thread of it with a lock, is lost; nothing runs again */
    _Atomic bool was_repaired; /* some engine, since the last engine_recover() */
    _Atomic bool sweep_is_due;
    bool sweep_counts_drops; /* under engine_lock() */

    /* For each loop of the poller, which sets the flag whenever the watchdog has cleared it. */
    alignas(RTE_CACHE_LINE_SIZE) struct heartbeat {
        _Atomic bool has_beaten;
        _Atomic pid_t thread;
    } heartbeats[MAX_ENGINES];

    /* Changed under engine_lock(), which stops all engines. So they read these with no lock of
     * their own. */
    alignas(RTE_CACHE_LINE_SIZE) struct port ports[MAX_PORTS];
    struct path_table paths;
    struct l4_switch l4_switch;
    struct group_table groups;
    uint16_t stepper; /* the client that has all sockets, if it may run the engines */
    struct policy policy;

    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t sock_versions; /* the next `version` */
    struct {
        _Atomic uint64_t when_full;
        _Atomic uint64_t at_close;
    } peer_drops; /* in the rings of same-host peers */
    struct ip_ids ip_ids;
    struct spill_memory spill_memory;
    struct fragment_owners fragment_owners;
    struct thread_caches thread_caches;
    struct sleepers sleepers;
    struct sock socks[MAX_SOCKETS];
    struct publications publications;
};
