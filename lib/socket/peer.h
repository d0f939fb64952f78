/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The interface to same-host peers, which lib/peer implements: one more destination of the send
 * pipeline, and one more source of the receive pipeline. A flow's **usual path** is the one that it
 * would take without them, by the kernel socket or by a port.
 */
#pragma once

#include "lib/socket/dst_request.h"

struct call;
struct dst;
struct outflow;
struct receiver;
struct socket;

/* The part of a dst that a flow to a peer needs. */
struct peer_route {
    struct outflow *flow; /* NULL: there is none */
    uint64_t serial;      /* of the flow, whose memory may serve another by now */
    int index;            /* that the request has asked for */
    uint16_t segment_size;
    uint8_t ttl;
    uint8_t tos;
    bool is_ipv4;
};

enum peer_verdict {
    PEER_NONE,
    PEER_NOT_YET, /* none, but the dst must not be cached */
    PEER_ROUTED,
};

struct peer_ops {
    /*
     * With the socket's lock, for a dst whose usual path is known. May set its `peer`. `message` is
     * NULL if only the kernel understands it.
     */
    enum peer_verdict (*route)(struct socket *socket, const struct dst_request *request,
                               const struct tx_message *message, struct dst *dst);
    /*
     * Returns how many it has sent, from the first on. If none, the first must take the usual path:
     * with `*mark` as its TTL, if that has been set. Without `mark`, the caller must ask again.
     */
    unsigned (*send)(struct socket *socket, const struct peer_route *route,
                     const struct tx_message *messages, unsigned count, uint64_t now,
                     uint8_t *mark);
    /* Must follow each mark, once the usual path has taken or refused the datagram. */
    void (*marked)(struct socket *socket, const struct peer_route *route, bool is_sent);

    /* Whether receive() must see what comes by the usual path. */
    bool (*wants_arrivals)(struct socket *socket, uint64_t now);
    /* As receive_usual(), from all sources. */
    int (*receive)(const struct call *call, const struct receiver *to, uint64_t now);
    /* FIONREAD, if the next datagram is a peer's. Else -ENODATA. */
    int (*next_length)(struct socket *socket);
    /* Whether a peer's datagram waits. It may race with a close. */
    bool (*is_readable)(struct socket *socket);
    /* What the peers' datagrams count for against SO_RCVBUF. */
    uint32_t (*charge)(const struct socket *socket);
    /* Before a thread sleeps for the socket: has its peers ring the doorbell. */
    void (*arm)(struct socket *socket);
    /*
     * Tells the epoll sets with this wake bit what has come without a doorbell. Unless `is_member`
     * is NULL, it also arms the sockets for which that holds.
     */
    void (*poll_sets)(uint32_t bit, bool (*is_member)(struct socket *socket, const void *set),
                      const void *set);

    /* With the table's lock held, for a new socket. */
    void (*open)(struct socket *socket);
    /* With the socket's lock held, after a call that may have changed its addresses or options. */
    void (*follow)(struct socket *socket, bool has_new_address);
    /* After a change of its epoll sets; or of any socket's. */
    void (*follow_sets)(struct socket *socket);
    void (*follow_all)(void);
    /* With the table's lock held. The first ends all flows; false if their rings have datagrams. */
    bool (*release)(struct socket *socket);
    void (*close)(struct socket *socket);
};

/* NULL unless the process has named a folder. It changes only while no socket is open. */
extern const struct peer_ops *_Atomic the_peer_ops;

static inline const struct peer_ops *peer_ops(void)
{
    return load_acquire(&the_peer_ops);
}

/*
 * The send pipeline's part (peer.c). Gives the message a control message with the mark, in
 * `control`, which is aligned for one; and gives the dst that TTL.
 */
enum { MARKED_CONTROL_SIZE = 160 };
void peer_mark(struct tx_message *message, struct dst *dst, uint8_t mark,
               char control[MARKED_CONTROL_SIZE]);

/* In the `interface` of a peer's datagram. The mbuf's `hash.usr` then has the index. */
enum { INTERFACE_OF_PEER = UINT8_MAX };
