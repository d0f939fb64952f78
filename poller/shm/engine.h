/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of one engine. There is an engine for each queue pair of the ports. */
#pragma once

#include "poller/base/clock.h"
#include "poller/shm/flow_cache.h"
#include "poller/shm/neighbour_table.h"
#include "poller/shm/reassembly.h"
#include "poller/shm/shared.h"

enum { PENDING_WORDS = MAX_SOCKETS / 64, MAX_DUE_READYFDS = 8 };

/* A receiver that runs a step can take a datagram straight from it, if its ring is empty. */
struct handover {
    const struct sock *sock;
    struct rte_mbuf *datagram;
};

/* How much a step does. */
struct step {
    unsigned bursts;  /* from each port, at most */
    unsigned retries; /* further looks, while nothing comes and nobody else wants the engine */
    struct handover *handover; /* may be NULL */
};

#define STEP_ONCE ((struct step){.bursts = 1})

enum { ERROR_BUCKETS = 256 };

/* The rate limits of ICMP errors. */
struct error_budget {
    uint64_t total;
    /* A host that finds another in its place takes it over, and starts afresh. */
    struct host_budget {
        struct ip_address address;
        uint64_t full_at;
    } hosts[ERROR_BUCKETS];
};

struct engine {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t lock; /* these two: see engine/lock.c */
    _Atomic uint32_t lock_requests;
    _Atomic uint16_t stepper; /* the one client that may take the lock now, or HOLDER_NONE */
    _Atomic bool has_handoff; /* see handoff.h */
    _Atomic bool unfinished;  /* the last holder left datagrams that could not go out yet */

    /* Times, by which callers and the poller decide who polls. */
    _Atomic uint64_t polled_at;
    _Atomic uint64_t caller_polled_at; /* zero once that caller has gone to sleep */
    _Atomic uint64_t owner_polled_at;  /* a caller whose first choice among the engines it is */
    _Atomic uint64_t traffic_at;       /* a packet came */
    _Atomic uint64_t awaited_at;       /* a caller began a wait in which it slept */
    _Atomic uint64_t contended_at;     /* a sender kept a waiting caller from polling */
    _Atomic uint64_t deferred_at;      /* a sender left a datagram for later */

    /* When the poller will run next. Zero while it is awake. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t poller_due;
    _Atomic uint64_t flush_deadline; /* in ticks; see engine_need_flush() */
    _Atomic bool poller_watches;     /* a packet will wake it sooner */
    _Atomic uint64_t wake_requested_at;
    _Atomic uint64_t lock_contended_at;

    /* Senders read it for each datagram, so it has a line of its own. See net/template.h. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t template_generation;

    /* A bit for each sock with new datagrams to send, and one for each word that has any. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t pending_summary;
    _Atomic uint64_t pending[PENDING_WORDS];

    /* All below is the lock holder's. */
    alignas(RTE_CACHE_LINE_SIZE) struct shared *shared;
    uint16_t queue;
    struct pool_cache *pool_cache;
    int holder_cancel_state;   /* if it `holds_all` */
    unsigned pool_spare;       /* as of the burst at hand; zero until it is needed */
    uint32_t wake_bits;        /* to be woken on unlocking */
    uint32_t backlogged_ports; /* a bit for each */
    uint32_t handoff_targets;  /* a bit for each engine to run after unlocking */
    bool holds_all;            /* by engine_lock() */
    bool classifies_input;     /* these two need `classifier` */
    _Atomic bool classifies_output;
    unsigned due_count;
    struct handover *handover;
    struct tap *tap;               /* NULL unless a capture is running */
    struct classifier *classifier; /* NULL until rules, slices or steering need it */
    uint64_t now;
    uint64_t timers_due_at;
    struct queue_intent delivering; /* to an RX queue */
    struct queue_intent draining;   /* from a TX ring */
    struct epitem *marking;         /* see notify.c */
    struct sock_list senders;
    struct packet_list to_reinject;                 /* left by a client, which cannot do that */
    struct readyfd *due_readyfds[MAX_DUE_READYFDS]; /* to be rung on unlocking */
    struct rte_ring *handoff[MAX_ENGINES];          /* from each other engine */
    struct cached_flow flows[MAX_INTERFACES];       /* by link; see ether_input() */
    struct drop_counters drops;
    struct port_queue ports[MAX_PORTS];
    struct neighbour_table neighbours;
    struct reassembly reassembly;
    struct spills spills;
    struct ip_id_counters ip_ids;
    struct error_budget error_budget;
    struct port_counters tunnels[MAX_OVERLAYS];
    uint16_t fdb_last_heard; /* an index in `fdb` */
    struct fdb_entry fdb[MAX_FDB_ENTRIES];
};

/* With the engine's lock, after a change to a neighbour, an FDB entry, a link or the QoS stage. */
static inline void engine_invalidate_templates(struct engine *engine)
{
    store_relaxed(&engine->template_generation, load_relaxed(&engine->template_generation) + 1);
}
