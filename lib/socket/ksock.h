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
struct socket_params;

/* Who carries a datagram. */
struct ksock_verdict {
    bool kernel_route; /* the route is the kernel's, which takes whatever udpdk cannot send */
    bool via_kernel;   /* the kernel socket sends it, and the route is not set */
    bool is_transient; /* the next datagram may get another verdict, so do not cache this one */
};

/* Those that can fail return 0, a length or a negative errno. None of them blocks. */
struct ksock_ops {
    /* With the table's lock held. make() returns a new kernel socket, or -ENOENT if none is needed.
     */
    int (*make)(const struct socket_params *params);
    int (*open)(struct socket *socket, int fd);
    void (*close)(struct socket *socket);
    /* Leaves an adopted socket to the kernel for good, with what is queued for it. */
    void (*release)(struct socket *socket, const char *reason);
    /* Before UDPDK_POLLABLE: makes the application's descriptors eventfds. */
    int (*hide)(struct socket *socket);

    /* The application's calls, with the socket's lock held. */
    int (*bind)(struct socket *socket, const struct sockaddr *address, socklen_t size);
    int (*connect)(struct socket *socket, const struct sockaddr *address, socklen_t size);
    int (*shutdown)(struct socket *socket, int how);
    int (*getname)(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room);
    int (*getsockopt)(const struct option_call *at, void *data, socklen_t *room);
    int (*setsockopt)(const struct option_call *at);
    int (*set_status_flags)(struct socket *socket, int flags);
    int (*ioctl)(struct socket *socket, unsigned long request, void *argument);

    /* Also with that lock. The first two keep a readiness descriptor up with the kernel socket. */
    int (*watch)(struct socket *socket, bool on);
    void (*settle)(struct socket *socket);
    int (*reserve_port)(struct socket *socket); /* an ephemeral one, unless it has one */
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
    /* poll() may read these five while the socket is closed and reopened. */
    const struct ksock_ops *_Atomic ops;
    _Atomic int fd; /* one of the application's descriptors, a hidden one, or -1 */
    _Atomic uint32_t pending;
    _Atomic bool is_full;                 /* a send has found no room */
    _Atomic(struct leftover *) leftovers; /* see leftovers.h */

    /* From here on, all is zero in a new socket. */
    _Atomic uint64_t next_at; /* its next datagram comes after this many from the RX rings */
    bool is_adopted;          /* the application has made it, and knows nothing of udpdk */
    ino_t inode;
    const char *_Atomic shown_reason; /* the owner's, for udpdk-ctl */
    const char
        *release_reason; /* under the socket's lock: the current call is to end by releasing it */

    /* Private to lib/kernel. */
    bool takes_loopback;
    _Atomic bool has_sent;     /* since it was connected */
    _Atomic unsigned in_a_row; /* datagrams taken from it while the RX rings had some too */
    _Atomic uint32_t filtered; /* a digest of the interfaces that its filter names */
    struct ksock_watch *watch;
    const char *_Atomic next_reason; /* see explain.h for these four */
    const char *_Atomic last_reason;
    _Atomic uint32_t explained_at;
    _Atomic uint64_t told_at;
};
