/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The packet engine: one step function over shared state, guarded by a try-lock. Whoever would
 * otherwise wait runs it, be that an application thread or the poller. There is one engine for each
 * queue pair of the ports.
 */
#pragma once

#include "poller/base/clock.h"
#include "poller/net/neighbour.h"
#include "poller/net/reassembly.h"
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

/* The datagram to which UDP_GRO is adding others, if `head` is set. */
struct gathered {
    struct rte_mbuf *head;
    struct sock *sock;
    uint32_t segment_size;
};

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
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t lock;
    _Atomic uint32_t lock_wanted; /* threads in engine_lock(), to whom try-locks give way */
    _Atomic bool has_handoff;     /* see handoff.h */
    _Atomic bool unfinished;      /* the last holder left datagrams that could not go out yet */

    /* Times, by which callers and the poller decide who polls. */
    _Atomic uint64_t polled_at;
    _Atomic uint64_t caller_polled_at; /* zero once that caller has gone to sleep */
    _Atomic uint64_t owner_polled_at;  /* a caller whose first choice among the engines it is */
    _Atomic uint64_t traffic_at;       /* a packet came, or a caller began to wait for one */
    _Atomic uint64_t contended_at;     /* a sender kept a waiting caller from polling */
    _Atomic uint64_t deferred_at;      /* a sender left a datagram for later */

    /* When the poller will look next. Zero while it is awake. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t poller_due;
    _Atomic bool poller_watches; /* a packet will wake it sooner */
    _Atomic uint64_t wake_requested_at;

    /* A bit for each sock with new datagrams to send, and one for each word that has any. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t pending_summary;
    _Atomic uint64_t pending[PENDING_WORDS];

    /* All below is the lock holder's. */
    alignas(RTE_CACHE_LINE_SIZE) struct shared *shared;
    uint16_t queue;
    unsigned holder_lcore; /* these two are restored on unlocking */
    int holder_cancel_state;
    unsigned pool_spare;       /* as of the burst at hand; zero until somebody asks */
    uint32_t wake_bits;        /* to be woken on unlocking */
    uint32_t backlogged_ports; /* a bit for each */
    uint32_t handoff_targets;  /* a bit for each engine, to be seen to on unlocking */
    bool holds_all;            /* by engine_lock() */
    bool classifies_input;     /* these two need `classifier` */
    bool classifies_output;
    unsigned due_count;
    struct handover *handover;
    struct tap *tap;               /* NULL unless a capture is running */
    struct classifier *classifier; /* NULL until rules, slices or steering need it */
    struct gathered gathered;
    uint64_t now;
    uint64_t timers_ran_at;
    struct sock_list senders;
    struct readyfd *due_readyfds[MAX_DUE_READYFDS]; /* to be rung on unlocking */
    struct rte_ring *handoff[MAX_ENGINES];          /* from each other engine */
    struct drop_counters drops;
    struct port_queue ports[MAX_PORTS];
    struct neighbour_table neighbours;
    struct reassembly reassembly;
    struct spills spills;
    struct ip_id_counters ip_ids;
    struct error_budget error_budget;
    struct port_counters tunnels[MAX_OVERLAYS];
    struct fdb_entry fdb[MAX_FDB_ENTRIES];
};

/* NULL if memory is short. */
struct engine *engine_create(struct shared *shared, uint16_t queue, unsigned engine_count);
void engine_destroy(struct engine *engine);

/* ---- With the lock held (engine.c). Time is `engine->now`. ---- */

/* Sends what the sockets have queued, as far as the ports take it. */
void engine_transmit(struct engine *engine);

/* As output_datagram(), for what a socket sends. */
bool engine_output(struct engine *engine, struct rte_mbuf *mbuf);

/* Runs the timers, sends and receives. Returns the frames received. */
unsigned engine_step(struct engine *engine, struct step step);

/* Whether datagrams wait for room in a port. */
bool engine_has_backlog(const struct engine *engine);

/* Takes a closed sock with an empty TX ring off the engine's lists. */
void engine_forget_sock(struct engine *engine, struct sock *sock);

/* Records a link's new state: announces us on it, or drops what was waiting for it. Needs
 * engine_lock(). */
void engine_set_link(struct engine *engine, unsigned port, bool up);

/* ---- Without the lock (lock.c). A client never gets it. ---- */

/* Marks locks taken by this process as the poller process's. */
void engine_lock_as_poller(void);
bool engine_locked_by_poller(const struct engine *engine);

/* Gives engine_lock() a descriptor that hangs up when the poller process dies, or -1. */
void engine_follow_poller(int lifeline);

/* The holder cannot be cancelled: drivers make system calls that would allow it. */
bool engine_try_lock(struct engine *engine, uint64_t now);

/* The same in two steps, for a holder that may have no need to call a driver. That costs less. */
bool engine_try_lock_lightly(struct engine *engine, uint64_t now);
void engine_disable_cancel(struct engine *engine);

/* For the holder: whether somebody is waiting for it to unlock. */
bool engine_is_wanted(const struct engine *engine);

/* Whether a try-lock would fail. */
bool engine_is_busy(const struct engine *engine);

/* Waits for the locks of all engines; not for the packet path. False if the instance has failed. */
bool engine_lock(struct engine *engine);

/* Also wakes whom the holder's work concerns, and sends or polls for those who missed the lock. */
void engine_unlock(struct engine *engine);

/*
 * Runs a step, and returns the frames received. -EBUSY if somebody else has the engine, who then
 * runs one on unlocking if it has not polled lately.
 */
int engine_try_step(struct engine *engine, uint64_t now, struct step step);

/* Tells the engine of datagrams that were just pushed on a sock's TX ring. */
void engine_mark_pending(struct engine *engine, const struct sock *sock);

/* Sends what is pending, or has the lock's holder do so when it unlocks. Never waits. */
void engine_flush(struct engine *engine, uint64_t now);

/* Makes sure that the poller looks at the engine within SEND_DEADLINE_US. */
void engine_need_poller(struct engine *engine, uint64_t now);

/* For a client: has the poller, or whoever is polling, poll at once and for `spin_us`. */
void engine_wake_poller(struct engine *engine, uint64_t now);

static inline bool engine_has_unsent(const struct engine *engine)
{
    return atomic_load(&engine->pending_summary) != 0 || atomic_load(&engine->unfinished) ||
           atomic_load(&engine->has_handoff);
}

static inline bool engine_poll_is_overdue(const struct engine *engine, uint64_t now)
{
    enum { OVERDUE_US = 10 };

    return !within_us(now, load_relaxed(&engine->polled_at), OVERDUE_US);
}

/* Whether an application thread has polled so lately that it will probably do so again. */
static inline bool engine_caller_is_polling(const struct engine *engine, uint64_t now)
{
    enum { LATELY_US = 50 };

    return within_us(now, load_relaxed(&engine->caller_polled_at), LATELY_US);
}
