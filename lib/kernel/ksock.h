/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A socket's twin is a socket of the kernel's with the same address and options. It reserves the
 * port, and carries what udpdk does not. Binding, connecting and options are tried on it first, so
 * the kernel decides what is allowed. Datagrams and errors stay in it until the application takes
 * them; udpdk only notices that they are there.
 *
 * Sockets have one if the instance shares an address, or if they were adopted. The descriptor of
 * an adopted socket is the twin itself, so it goes on working where udpdk does not.
 */
#pragma once

#include "lib/host/host.h"
#include "lib/socket/dst.h"
#include "poller/base/atomic.h"

#include <sys/socket.h>

struct call;
struct engine;

/* Set by one thread and cleared by others, so that no clearing undoes a later setting. */
struct latch {
    _Atomic uint64_t sets;
    _Atomic uint64_t cleared_at;
};

struct twin {
    _Atomic int fd; /* a hidden one; -1 if the socket has no twin */
    _Atomic bool is_adopted;
    bool takes_loopback;
    _Atomic bool is_full;  /* a send has found no room */
    _Atomic bool is_apart; /* the socket is connected or tied to an interface of udpdk's own */
    struct latch has_data;
    struct latch has_errors;
    _Atomic uint64_t turn_at;  /* its next datagram comes after so many from the socket's ring */
    _Atomic unsigned in_a_row; /* taken from it while the ring had some too */
    _Atomic bool is_corked;    /* it has begun a datagram */
    _Atomic bool has_sent;     /* since it was connected */
    unsigned forks_before;

    /* See explain.h. */
    const char *_Atomic next_reason;
    const char *_Atomic last_reason;
    const char *_Atomic release_reason;
    _Atomic uint32_t explained_at;

    /* Under the socket's lock. */
    bool is_released; /* the kernel has the socket alone; only blocked calls still come here */
};

/* In a channel's `error`: the twin has it. */
enum { ERROR_IS_THE_TWINS = -1 };

/* Beside the results of datagram.h. */
enum { FOR_THE_TWIN = 2, RELEASE_THE_SOCKET = 3 };

static inline bool latch_is_set(const struct latch *latch)
{
    return load_relaxed(&latch->sets) != load_relaxed(&latch->cleared_at);
}

/* ---- life.c: with the table's lock held ---- */

/* Gives a new socket its twin, if it needs one: `adopted`, or one made here if that is -1. */
int twin_open(struct socket *socket, int adopted, int flags);

/* The socket is being destroyed, and is still bound. */
void twin_close(struct socket *socket);

/* With the socket's lock held, when one of udpdk's own interfaces has a new index. */
void twin_follow_interfaces(const struct socket *socket);

/* Leaves an adopted socket to the kernel for good, with what is queued for it. */
void twin_release(struct socket *socket, const char *reason);

/* Says why, and returns RELEASE_THE_SOCKET. Needs no lock. */
int twin_must_release(struct socket *socket, const char *reason);

/* Ends a call whose result may be RELEASE_THE_SOCKET, which is a success. */
int twin_call_end(const struct call *call, int result);

/* ---- address.c: with the socket's lock held. The first two take what the application gave. ----
 */

int twin_bind(struct socket *socket, const struct sockaddr *address, socklen_t size);
int twin_connect(struct socket *socket, const struct sockaddr *address, socklen_t size);

/* Unspecified if it has none. Needs no lock. */
struct endpoint kernel_socket_name(int fd, bool of_peer);

/* The port that the twin has, or now gets; or a negative errno. */
int twin_take_port(struct socket *socket);

/* ---- options.c ---- */

/* `mirror` sets it in udpdk. */
int twin_set_option(struct socket *socket, int level, int name, const void *value, socklen_t size,
                    int (*mirror)(void *context), void *context);

/* ---- option_names.c ---- */

enum { OPTION_NAME_SIZE = 48 };

void twin_name_option(int level, int name, char text[OPTION_NAME_SIZE]);

/* ---- route.c: with the socket's lock held ---- */

/* Whether the request leads to an interface of udpdk's own, which the kernel knows nothing of. */
bool twin_is_bypassed(const struct socket *socket, const struct way_request *request);

/* For such a request: whether the kernel has its source too, and so may have to carry its flow. */
bool twin_shares_source(const struct socket *socket, const struct way_request *request);

/* For any other: decides who carries it, and sets the route if udpdk does. */
enum host_verdict twin_route(const struct socket *socket, const struct way_request *request,
                             struct route *route);

/* IP_MTU or IPV6_MTU. The twin's own answer is as old as its last send. */
int twin_connected_mtu(const struct socket *socket, int level, int name);

/* ---- traffic.c. None of these waits. ---- */

/* 0, NO_ROOM or a negative errno. */
int twin_send(struct socket *socket, const struct outgoing *message);

/* -EAGAIN if it has nothing. */
ssize_t twin_receive(struct socket *socket, struct msghdr *message, int flags);

/* Whether the next datagram should be asked of the twin, rather than the ring. */
bool twin_is_next(const struct socket *socket);

/* Which of POLLIN and POLLERR hold. It may be racing with a close. */
uint32_t twin_events(struct twin *twin);

int twin_take_error(const struct socket *socket);
