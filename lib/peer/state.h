/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a process keeps for its peers. A flow is an **outflow** at its sender, and an **inflow** at
 * its receiver. Each has one connection, and once it is proved, one ring.
 *
 * A socket's two locks here come after the monitor's (lib/kernel/monitor.c), and before its ends'.
 */
#pragma once

#include "lib/host/rtnetlink.h"
#include "lib/kernel/kernel.h"
#include "lib/peer/folder.h"
#include "lib/peer/proof.h"
#include "lib/peer/ring.h"
#include "lib/socket/peer.h"

enum {
    MAX_FLOWS = 1024, /* of each kind: inflows, outflows and listeners */
    SOURCE_SLOTS = 64,
    PROOF_TIMEOUT_MS = 4000,
    /* A flow that has had no check for this long is proved anew. */
    FLOW_IDLE_MS = 2000,
};

/*
 * The first member of all three kinds. They lie in static arrays, so an event or a cached route may
 * name one that has gone. `socket` changes only under that socket's lock.
 */
struct peer_link {
    _Atomic(struct socket *) socket;
    int fd;
};

struct listener {
    struct peer_link link;
    struct folder_entry entry;
    uint64_t verified_at;
    LIST_ENTRY(listener) in_socket;
};

struct outflow {
    struct peer_link link;
    enum { OUTFLOW_ACCEPTED, OUTFLOW_PROVING, OUTFLOW_OPEN } state;
    uint64_t serial;
    struct peer_cursor writer;
    bool wants_time;
    bool is_by_port; /* its usual path */

    /* What has been seen to pass. Anything else goes as a check. */
    uint32_t longest[2]; /* a datagram, and a segment */
    uint64_t toses[4];
    uint64_t checked_at;
    uint64_t sent;
    uint64_t sent_at_check;
    uint64_t sent_at_doorbell;
    uint64_t doorbell_at;
    unsigned checks;
    unsigned checks_echoed;
    uint64_t echo;
    uint64_t echo_awaited_at; /* zero: it has come */

    struct endpoint to;
    struct folder_entry from;
    uint64_t began_at;
    uint64_t secret;
    unsigned marks;
    bool marks_pass;  /* the receiver has seen the first */
    bool has_told;    /* on this connection */
    uint64_t version; /* of the socket, when it was last routed; zero: never */
    int index;
    uint8_t ttl;         /* as its sends ask for it */
    uint8_t true_ttl;    /* as they leave */
    uint8_t claimed_ttl; /* as they arrive */
    LIST_ENTRY(outflow) in_socket;
};

struct outflows {
    alignas(RTE_CACHE_LINE_SIZE) struct biased_lock lock;
    pthread_mutex_t marking; /* over a marked send; it comes before the monitor's lock */
    LIST_HEAD(, outflow) flows;
    LIST_HEAD(, listener) listeners;
    unsigned first_sends;
    uint64_t advertised_at;
};

struct inflow {
    struct peer_link link;          /* its `fd` is -1 once it has ended */
    struct peer_cursor reader;      /* without a ring until it is proved */
    bool is_hot;                    /* see ready.c */
    bool skips_fences;              /* a check was lost */
    uint32_t segment_offset;        /* in the next record */
    uint32_t dropped;               /* as counted in the socket */
    uint64_t noticed;               /* the head that the socket's sets have been told of */
    _Atomic uint32_t *shared_place; /* NULL unless a fork has found datagrams in it */
    unsigned empty_polls;
    uint64_t idle_since;
    struct stream { /* as of when the reader last caught up with the writer */
        uint64_t at;
        uint64_t received;
        uint64_t threads_datagrams;
        uint64_t length; /* in datagrams */
    } stream;
    TAILQ_ENTRY(inflow) in_hot;
    struct rte_mbuf view; /* of the next datagram, for the receive pipeline */
    struct packet meta;   /* where packet_of() looks */

    bool has_entered; /* it has passed its first fence */
    uint32_t check_bytes;
    uint64_t fence_deadline_ns;
    uint64_t echo;
    uint64_t checked_at;
    unsigned doorbells; /* unread */

    struct folder_entry from;
    struct proof_window window;
    unsigned marks;
    uint32_t socket_drops; /* at the claim */
    uint8_t hops;
    bool is_by_port;
    uint64_t received;
    LIST_ENTRY(inflow) in_socket;
};

/* The next datagram of the usual path. */
struct arrival {
    struct endpoint source; /* the port is zero if it is not known */
    uint32_t length;
    bool is_by_port;
    /* These need more system calls, and are zero until `is_complete`. */
    bool is_complete;
    uint8_t ttl;
    uint8_t tos;
    int index;
    struct ip_address destination;

    uint8_t true_ttl;       /* if it is marked */
    struct inflow *checked; /* whose check it is */
};

/* A source that may be a peer. */
struct source {
    struct endpoint endpoint;
    uint16_t pause_ms;
    uint64_t seen_at;
    uint64_t tried_at;
};

/* What a ring has been made for. */
struct inflow_settings {
    struct endpoint local;
    struct endpoint remote;
    int device;
    uint32_t limit;
    uint32_t flags;
};

struct inflows {
    alignas(RTE_CACHE_LINE_SIZE) struct biased_lock lock;
    _Atomic unsigned count;
    _Atomic uint64_t sample_at;
    TAILQ_HEAD(, inflow) hot;
    struct inflow *first; /* is read up to `first_until`, before all else */
    uint32_t first_until;
    int first_fence; /* the sequence of the fence that ends that early; see receive.c */
    bool is_usuals_turn;
    bool has_arrival;
    _Atomic(_Atomic uint32_t *) reader; /* NULL until a fork; see fork.c */
    struct arrival arrival;
    struct inflow_settings settings;
    uint64_t tried_at;
    LIST_HEAD(, inflow) flows;
    struct source sources[SOURCE_SLOTS];
};

struct peer_socket {
    struct inflows in;
    struct outflows out;
};

/* ---- links.c ---- */

extern struct peer_socket *peer_sockets; /* one for each socket */
extern _Thread_local unsigned long peer_datagrams FAST_TLS;

static inline struct inflows *inflows_of(const struct socket *socket)
{
    return &peer_sockets[socket - socket_in_slot(0)].in;
}

static inline struct outflows *outflows_of(const struct socket *socket)
{
    return &peer_sockets[socket - socket_in_slot(0)].out;
}

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && ip_equal(&a->address, &b->address);
}

/* What a descriptor in the monitor's set is. */
enum watch_kind {
    WATCH_LISTENER,
    WATCH_OUTFLOW,
    WATCH_INFLOW,
    LINK_KINDS,
    WATCH_TIMER = LINK_KINDS,
    WATCH_HOST,
    WATCH_POLICY,
};

/* Also reads RLIMIT_NOFILE, most of which must stay the program's. */
int links_start(void);
struct peer_link *link_at(enum watch_kind kind, unsigned index);

/* A zeroed one, which watches `fd`. NULL, with `fd` closed, if none is free. */
void *link_open(enum watch_kind kind, struct socket *socket, int fd);
void link_hang_up(struct peer_link *link);
void link_close(struct peer_link *link);

/* The socket of each link of that kind, perhaps several times. */
void links_visit(enum watch_kind kind, void (*visit)(struct socket *socket));

int watch_add(enum watch_kind kind, unsigned index, int fd, uint32_t events);
/* Also closes it. */
void watch_remove(int *fd);

/* The slow paths call libc, and hold locks. Returns the state for the second. */
int cancellation_off(void);
void cancellation_restore(int state);

/* ---- The sender: listener.c, outflow.c and send.c. Those for a flow need the lock. ---- */

void listener_advertise(struct socket *socket, struct endpoint source, uint64_t now);
void listener_accept(struct listener *listener);
void listeners_close(struct socket *socket);
/* At exit, without a lock. */
void listeners_remove_names(void);

void outflow_serve(struct outflow *flow);
void outflow_end(struct outflow *flow);
void outflows_expire(struct socket *socket, uint64_t now);
void outflows_end(struct socket *socket);
enum peer_verdict outflows_route(struct socket *socket, const struct dst_request *request,
                                 const struct tx_message *message, struct dst *dst);

unsigned outflows_send(struct socket *socket, const struct peer_route *route,
                       const struct tx_message *messages, unsigned count, uint64_t now,
                       uint8_t *mark);
void outflows_marked(struct socket *socket, const struct peer_route *route, bool is_sent);

/* ---- The receiver: arrival.c, inflow.c, ready.c and receive.c. The same holds. ---- */

/* Whether the kernel socket or an RX ring has a datagram, as far as is known. */
static inline bool usual_has_datagram(const struct socket *socket)
{
    return (load_relaxed(&socket->ksock.pending) & KSOCK_DATA) || sock_rx_length(socket->sock) > 0;
}

/* Looks at it. Returns 0, or what a receive would. */
int arrival_peek(struct socket *socket, struct arrival *arrival);
void arrival_complete(struct socket *socket, struct arrival *arrival);
/* Puts the true TTL in the control messages that the application has got. */
void arrival_unmark(const struct arrival *arrival, struct msghdr *message);

/* Goes on with the proofs, or begins one. Returns the proved flow that the arrival is of, or NULL.
 */
struct inflow *inflows_observe(struct socket *socket, struct arrival *arrival, uint64_t now);
void inflow_serve(struct inflow *flow, uint32_t events);
/* What its ring has stays readable. */
void inflow_end(struct inflow *flow);
void inflow_free(struct inflow *flow);
void inflows_end(struct socket *socket);
/* These end the flows if the socket has changed. The first needs the socket's own lock too. */
void inflows_follow(struct socket *socket);
void inflows_follow_sets(struct socket *socket);
void inflows_discard(struct socket *socket);

/* Reads the ring's head again, and counts the sender's drops. */
void inflow_refresh(struct inflow *flow);
void inflow_make_hot(struct inflow *flow);
void inflow_make_cold(struct inflow *flow);
/* Tells the socket's sleepers and sets. */
void inflow_announce(struct inflow *flow);
/* The next one that has a datagram, or NULL. */
struct inflow *inflows_next_ready(struct socket *socket);
bool inflows_are_readable(struct socket *socket);
void inflows_arm(struct socket *socket);
void inflows_poll_sets(uint32_t bit, bool (*is_member)(struct socket *socket, const void *set),
                       const void *set);
/* The timer of the fences. */
int fences_start(void);
void fences_stop(void);
void fences_expire(void);

bool inflows_want_arrivals(struct socket *socket, uint64_t now);
int inflows_receive(const struct call *call, const struct receiver *to, uint64_t now);
int inflows_next_length(struct socket *socket);
uint32_t inflows_charge(const struct socket *socket);

/* ---- fork.c ---- */

int readers_start(void);
void readers_stop(void);
/* Before a receive. Returns whether no other process has received on the socket. */
bool reader_claim(struct socket *socket);
/* For a ring that has a `shared_place`. The first skips what other processes have taken. */
void inflow_catch_up(struct inflow *flow);
bool inflow_reserve(struct inflow *flow, uint32_t bytes);

/* As peer_ring_peek(). */
static inline const char *inflow_peek(struct inflow *flow, struct peer_record *record)
{
    if (unlikely(flow->shared_place))
        inflow_catch_up(flow);
    return peer_ring_peek(&flow->reader, record);
}

void readers_before_fork(struct socket *socket);
void readers_after_fork_in_child(void);

/* ---- policy.c ---- */

/* Whether rules, slices or a capture need the instance's ports to carry what they can. */
static inline bool instance_inspects(const struct socket *socket)
{
    const struct engine *engine = socket->engine;

    return load_relaxed(&engine->classifies_output) ||
           __atomic_load_n(&engine->classifies_input, __ATOMIC_RELAXED) ||
           __atomic_load_n(&engine->tap, __ATOMIC_RELAXED);
}

int peer_policy_start(void);
void peer_policy_stop(void);
/* Runs udpdk-monitor, if this process may read the firewall and has not tried yet. */
void peer_policy_prepare(void);
/* Whether the host's policy leaves a flow of the kernel's alone. If not, logs why. */
bool peer_policy_admits(struct endpoint local, struct endpoint peer,
                        const struct kernel_route *route);
/* For an event of WATCH_HOST or WATCH_POLICY. Returns whether all flows must be proved anew. */
bool peer_policy_read_news(enum watch_kind kind);
