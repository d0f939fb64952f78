/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A socket's kernel socket is a socket of the kernel's with the same address and options. It
 * reserves the port, and carries what udpdk does not. Binding, connecting and options are tried on
 * it first, so the kernel decides what is allowed. Datagrams and errors stay in it until the
 * application takes them; udpdk only notices that they are there.
 *
 * Sockets have one if the instance shares an address, or if they were adopted. The descriptor of
 * an adopted socket is the kernel socket itself, so it goes on working where udpdk does not.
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

struct ksock {
    _Atomic int fd; /* a hidden one; -1 if the socket has no kernel socket */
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

/* In a sock's `error`: the kernel socket has it. */
enum { ERROR_IN_KSOCK = -1 };

/* Beside the results of datagram.h. */
enum { FOR_KSOCK = 2, RELEASE_THE_SOCKET = 3 };

static inline bool latch_is_set(const struct latch *latch)
{
    return load_relaxed(&latch->sets) != load_relaxed(&latch->cleared_at);
}

/* ---- life.c: with the table's lock held ---- */

/* Gives a new socket its kernel socket, if it needs one: `adopted`, or one made here if that is -1.
 */
int ksock_open(struct socket *socket, int adopted, int flags);

/* The socket is being destroyed, and is still bound. */
void ksock_close(struct socket *socket);

/* With the socket's lock held, when one of udpdk's own interfaces has a new index. */
void ksock_follow_interfaces(const struct socket *socket);

/* Leaves an adopted socket to the kernel for good, with what is queued for it. */
void ksock_release(struct socket *socket, const char *reason);

/* Says why, and returns RELEASE_THE_SOCKET. Needs no lock. */
int ksock_must_release(struct socket *socket, const char *reason);

/* Ends a call whose result may be RELEASE_THE_SOCKET, which is a success. */
int ksock_call_end(const struct call *call, int result);

/* ---- address.c: with the socket's lock held. The first two take what the application gave. ----
 */

int ksock_bind(struct socket *socket, const struct sockaddr *address, socklen_t size);
int ksock_connect(struct socket *socket, const struct sockaddr *address, socklen_t size);

/* Unspecified if it has none. Needs no lock. */
struct endpoint kernel_socket_name(int fd, bool of_peer);

/* The port that the kernel socket has, or now gets; or a negative errno. */
int ksock_take_port(struct socket *socket);

/* ---- options.c ---- */

/* `mirror` sets it in udpdk. */
int ksock_set_option(struct socket *socket, int level, int name, const void *value, socklen_t size,
                     int (*mirror)(void *context), void *context);

/* ---- option_names.c ---- */

enum { OPTION_NAME_SIZE = 48 };

void ksock_name_option(int level, int name, char text[OPTION_NAME_SIZE]);

/* ---- route.c: with the socket's lock held ---- */

/* Whether the request leads to an interface of udpdk's own, which the kernel knows nothing of. */
bool ksock_is_bypassed(const struct socket *socket, const struct dst_request *request);

/* For such a request: whether the kernel has its source too, and so may have to carry its flow. */
bool ksock_shares_source(const struct socket *socket, const struct dst_request *request);

/* For any other: decides who carries it, and sets the route if udpdk does. */
enum host_verdict ksock_route(const struct socket *socket, const struct dst_request *request,
                              struct route *route);

/* IP_MTU or IPV6_MTU. The kernel socket's own answer is as old as its last send. */
int ksock_connected_mtu(const struct socket *socket, int level, int name);

/* ---- traffic.c. None of these waits. ---- */

/* 0, NO_ROOM or a negative errno. */
int ksock_send(struct socket *socket, const struct outgoing *message);

/* -EAGAIN if it has nothing. */
ssize_t ksock_receive(struct socket *socket, struct msghdr *message, int flags);

/* Whether the next datagram should be asked of the kernel socket, rather than the ring. */
bool ksock_is_next(const struct socket *socket);

/* Which of POLLIN and POLLERR hold. It may be racing with a close. */
uint32_t ksock_events(struct ksock *ksock);

int ksock_take_error(const struct socket *socket);
