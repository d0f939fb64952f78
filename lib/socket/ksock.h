/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The interface to a socket's kernel socket: one of Linux's with the same address and options,
 * which reserves the port and carries what udpdk does not. lib/kernel implements it. A socket
 * without one has standalone.c's operations, so callers need not ask which kind they have.
 *
 * The datapath reads `struct ksock` through the inline functions in socket.h, and makes an indirect
 * call only for a datagram that the kernel carries, or to fill the route cache.
 */
#pragma once

#include "lib/socket/dst_request.h"

struct option_call;

/* Who carries a datagram. */
struct ksock_verdict {
    bool kernel_route; /* the route is the kernel's, which takes whatever udpdk cannot send */
    bool via_kernel;   /* the kernel socket sends it, and the route is not set */
    bool is_transient; /* the next datagram may get another verdict, so do not cache this one */
};

/* Those that can fail return 0, a length or a negative errno. None of them blocks. */
struct ksock_ops {
    /* With the table's lock held. open() gives a new socket a kernel socket, if it needs one. */
    int (*open)(struct socket *socket);
    void (*close)(struct socket *socket);
    /* Leaves an adopted socket to the kernel for good, with what is queued for it. */
    void (*release)(struct socket *socket, const char *reason);

    /* The application's calls, with the socket's lock held. */
    int (*bind)(struct socket *socket, const struct sockaddr *address, socklen_t size);
    int (*connect)(struct socket *socket, const struct sockaddr *address, socklen_t size);
    int (*shutdown)(struct socket *socket, int how);
    int (*getname)(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room);
    int (*getsockopt)(const struct option_call *at, void *data, socklen_t *room);
    int (*setsockopt)(const struct option_call *at);
    int (*set_status_flags)(struct socket *socket, int flags);
    int (*ioctl)(struct socket *socket, unsigned long request, void *argument);

    /* Also with that lock. The first returns an ephemeral port, or 0 to let udpdk choose. */
    int (*reserve_port)(struct socket *socket);
    int (*route)(const struct socket *socket, struct dst_request *request, int error, int flags,
                 struct route *route, struct ksock_verdict *verdict);

    /* The datapath, with no lock. poll() tells POLLIN and POLLERR, and may race with a close. */
    int (*send)(struct socket *socket, const struct tx_message *message, const char *reason);
    ssize_t (*receive)(struct socket *socket, struct msghdr *message, int flags);
    uint32_t (*poll)(struct socket *socket);
    int (*take_error)(struct socket *socket);
};

/* What may be waiting in the kernel socket. */
enum {
    KSOCK_DATA = 1 << 0,
    KSOCK_POLLERR = 1 << 1,
    KSOCK_ERROR = 1 << 2, /* an SO_ERROR that no call has fetched */
    /* The bits from here up count events, so that clearing a flag cannot undo a later event. */
    KSOCK_EVENT_COUNT = 1 << 3,
};

struct ksock {
    /* poll() may read these four while the socket is closed and reopened. */
    const struct ksock_ops *_Atomic ops;
    _Atomic int fd; /* a hidden descriptor, or -1 */
    _Atomic uint32_t pending;
    _Atomic bool is_full; /* a send has found no room */

    /* From here on, all is zero in a new socket. */
    _Atomic uint64_t next_at;   /* its next datagram comes after this many from the RX rings */
    _Atomic bool is_corked;     /* it holds the start of a datagram */
    _Atomic bool is_in_step;    /* not while the socket is tied to an interface of udpdk's own */
    bool is_adopted;            /* the application's descriptor is the kernel socket itself */
    bool is_released;           /* under the socket's lock; only blocked calls still come here */
    const char *release_reason; /* under that lock: the current call is to end by releasing it */

    /* Private to lib/kernel. */
    bool takes_loopback;
    _Atomic bool has_sent;     /* since it was connected */
    _Atomic unsigned in_a_row; /* datagrams taken from it while the RX rings had some too */
    unsigned forks_before;
    const char *_Atomic next_reason; /* see explain.h for these three */
    const char *_Atomic last_reason;
    _Atomic uint32_t explained_at;
};
