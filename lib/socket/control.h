/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The control half of sockets, for the implementations of its two interfaces. A control call passes
 * the kernel socket (ksock.h), and then becomes a command to the instance (lib/fd/instance_ops.h).
 */
#pragma once

#include "lib/fd/instance_ops.h"
#include "lib/socket/socket.h"
#include "poller/engine/sock_control.h"

struct socket_params {
    int domain;
    int type;             /* with SOCK_NONBLOCK */
    uint8_t raw_protocol; /* zero: UDP */
    bool is_proxy;        /* for a client's socket */
    struct socket_owner owner;
    uint64_t identity; /* unless zero, another process may have opened it already */
};

enum socket_op {
    /* These change what routes and rings depend on, and need the socket's lock. */
    SOCKET_BIND, /* `data` is the address */
    SOCKET_CONNECT,
    SOCKET_SHUTDOWN,   /* `value` is how */
    SOCKET_SET_OPTION, /* `value` is its name */
    SOCKET_SET_DEVICE, /* `value` is its index */
    /* A client shows its kernel socket with these five. */
    SOCKET_FOLLOW_BIND,    /* `data` is a bind_request; `value`: whether the address is local */
    SOCKET_FOLLOW_CONNECT, /* `data` is a followed_connect */
    SOCKET_RELEASE,        /* `data` is the reason's text, or NULL */
    SOCKET_RESTORE,        /* `data` is the binding that it had in another instance */
    SOCKET_PREPARE_TO_SEND,
    SOCKET_LAST_CHANGE = SOCKET_PREPARE_TO_SEND,

    SOCKET_CLOSE,           /* with the table's lock held */
    SOCKET_LOOP_BACK,       /* the mbuf `object`; `value` has loop_back_flags */
    SOCKET_REPORT_TOO_LONG, /* `data` is an endpoint, and `value` the MTU */
    SOCKET_DEQUEUE_ERROR,   /* sets `object` to an mbuf */
    SOCKET_ADD_EPITEM,      /* `object` */
    SOCKET_REMOVE_EPITEM,
    SOCKET_UNSPILL, /* these two are for a reader of shared RX queues */
    SOCKET_UNSHARE,
    SOCKET_EXPLAIN, /* `data` is the text of why the kernel carries some datagrams */
};

static inline bool socket_op_shows_ksock(enum socket_op op)
{
    return op >= SOCKET_FOLLOW_BIND && op <= SOCKET_LAST_CHANGE;
}

struct followed_connect {
    union socket_address peer;
    socklen_t size;
    struct ip_address source; /* that the kernel has chosen */
};

struct socket_command {
    enum socket_op op;
    int value;
    const void *data; /* these two are as the application gave them, so perhaps invalid */
    socklen_t size;
    int level;
    void *object; /* in shared memory */
};

static inline int socket_command(struct socket *socket, struct socket_command command)
{
    return instance_ops->control_socket(socket, &command);
}

extern const struct instance_ops local_instance_ops;
extern const struct ksock_ops standalone_ops;

/* ---- table.c, with the table's lock held ---- */

/* `ksocks` gets to open a kernel socket for each new socket. */
void sockets_start(const struct ksock_ops *ksocks);

/* With no call running. What the sockets have sent stays queued. */
void sockets_stop(void);

/* Makes a socket for `owner.fd`. Give it to descriptor_add() afterwards, or else discard it. */
int socket_create(struct shared *shared, const struct socket_params *params, struct socket **made);
void socket_discard(struct socket *socket);

/* The local instance's part of opening and closing. The first returns the slot. */
int socket_open_slot(struct shared *shared, const struct socket_params *params);
void socket_close_slot(struct socket *socket);

/* Under engine_lock() too: one more process has the socket, and will close it. */
void socket_hold_slot(struct socket *socket);

/* Gives an open socket a fresh sock in another instance, or the one that a sibling has there. */
int socket_reopen(struct socket *socket, struct shared *shared);

/* In the child of a fork: forgets the proxies, and what other threads had. */
void sockets_after_fork(void);

/* The same if it cannot be a client: the kernel sockets are all that is left to it. */
void sockets_disown(void);

/* ---- move.c, with calls paused ---- */

/*
 * While no instance connects them, this is how a process tells the others that have a socket that
 * it must stay the kernel's.
 */
void socket_mark_released(const struct socket *socket);

/* The first needs the old instance, and the second its memory. */
void socket_leave_instance(struct socket *socket);
int socket_enter_instance(struct socket *socket, struct shared *shared);

/* ---- state.c: a socket of ours gets no less buffer than one of the kernel's ---- */

/* net.core.rmem_default, or our own default if that is more. */
uint32_t kernel_default_receive_buffer(void);

/* net.core.rmem_max. Zero if the kernel does not tell. */
uint32_t kernel_largest_receive_buffer(void);

/* ---- control_calls.c ---- */

/* A call that holds the socket's lock. Its end releases the socket, if the call has asked for it.
 */
bool socket_control_begin(struct call *call, int fd);
int socket_control_end(const struct call *call, int result);

/* ---- The rest need the socket's lock, and work on the local instance unless they only read. ----
 */

/* Gives a queue a ring that suits `limit`, and then that limit. The sock's `rx` stands for all. */
int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit);

/* For both directions, before binding, so that no send fails for want of memory. */
int socket_make_rings(struct socket *socket);

/* UDPDK_POLLABLE, on any instance. `fd` is one of the socket's. */
int socket_set_pollable(struct socket *socket, int fd, bool on);

struct bind_request {
    struct endpoint local;
    int device;
    bool v6_only;
};

/* The first checks the address as Linux does. The second takes one that has been checked. */
int socket_bind(struct socket *socket, const struct sockaddr *given, socklen_t size);
int socket_bind_checked(struct socket *socket, const struct bind_request *request, bool is_local);

/*
 * The port to take for a request: its kernel socket's, if it has one. On a shared interface only
 * what that socket holds may be steered, and all else is -EACCES.
 */
int socket_port_of_ksock(const struct socket *socket, const struct bind_request *request);

/* The commands that only a socket with a kernel socket gives. */
int socket_follow_ksock(struct socket *socket, const struct socket_command *command);

/* Reinjects what is queued. `for_good`: and releases the socket to the kernel. */
int socket_hand_over(struct socket *socket, bool for_good);

int socket_restore(struct socket *socket, const struct binding *image);

/* Gives it a port unless it has one. -EAGAIN if none is free. */
int socket_autobind(struct socket *socket);

/* Makes a new raw socket receive its protocol. */
int socket_open_raw(struct socket *socket);

void socket_set_device(struct socket *socket, int device);

/* Checks the address of connect(), and makes a request for the route to it. */
int socket_read_peer(const struct socket *socket, const union socket_address *address,
                     socklen_t size, struct dst_request *request);

/* `source` is what the kernel socket has chosen, or NULL to find a route. */
int socket_connect(struct socket *socket, const struct sockaddr *given, socklen_t size,
                   const struct ip_address *source);

int socket_shutdown(struct socket *socket, int how);

/* udpdk's own route. Sets `*barred` to the reason if the host's policy forbids it, else to NULL. */
int socket_route(const struct socket *socket, struct dst_request *request, int flags,
                 struct route *route, const char **barred);

int socket_set_status_flags(struct socket *socket, int flags);
int socket_ioctl(struct socket *socket, unsigned long request, void *argument);

/* At close, when no call has the socket, so its lock is not needed. */
void socket_leave_groups(struct socket *socket);

/* Makes the local address and the sources unspecified. Under engine_lock() too. */
void socket_forget_address(struct socket *socket);
