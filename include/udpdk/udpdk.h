/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk: Linux's UDP sockets at DPDK's speed.
 *
 * A call is `udpdk_` plus the libc name. It has libc's signature, and answers as Linux does: its
 * manual page is the reference. docs/sockets.md lists the options and every known difference.
 *
 * A socket's number is a real descriptor, but only udpdk's calls may use and close it. They pass
 * any other descriptor to the kernel, so a program can use the prefix throughout.
 *
 * Every call is safe from any thread, and those that can block are cancellation points. In a signal
 * handler udpdk_interrupt() is safe. Other calls work there if the signal has interrupted a call's
 * sleep, and fail with EDEADLK if it has interrupted a call anywhere else.
 *
 * The child of a fork() shares its parent's sockets. While the instance is gone or has failed, a
 * socket on a shared interface goes on through the kernel, and calls on any other fail with
 * ENETDOWN. See docs/daemon.md.
 */
#ifndef UDPDK_UDPDK_H
#define UDPDK_UDPDK_H

#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct mmsghdr; /* <sys/socket.h> defines it under _GNU_SOURCE */
struct timespec;

/** The level of udpdk's own socket options. */
#define SOL_UDPDK 0x7564

/**
 * An int, for a socket or an epoll set. While it is not zero, the kernel's own poll(), select() and
 * epoll find the descriptor readable when a socket has a datagram or an error or is shut down for
 * reading, and when a set has events. They always find a socket writable.
 */
#define UDPDK_POLLABLE 1

/**
 * An int, for a socket with SO_REUSEPORT: how its group divides the datagrams. One socket sets the
 * mode for the group, which keeps it until its last socket closes. Setting another mode fails with
 * EBUSY. See docs/rules.md.
 */
#define UDPDK_STEERING 2
#define UDPDK_STEER_OUTER 0 /**< by the addresses and ports, as Linux does */
#define UDPDK_STEER_TEID 1  /**< by GTP-U's TEID; without one, by the innermost flow */
#define UDPDK_STEER_INNER 2 /**< by the innermost flow */

/**
 * An int, for a SOCK_RAW socket of IPPROTO_RAW, or -1 for none. The address that udpdk_bind() is
 * then given stands for a prefix of this length. The socket gets each packet that arrives for
 * another host within it, unchanged and with its IP header. See docs/raw-sockets.md.
 */
#define UDPDK_PREFIX_LENGTH 3

/**
 * An int, 0 or 1. While there are slices, a send to a full port does not wait, but pushes the least
 * urgent packet out of the port's queue. It is for a forwarder, whose one socket carries all slices
 * and must not stall behind the slowest. See docs/rules.md.
 */
#define UDPDK_PUSH_OUT 4

/**
 * Gets a key of [app] in lower case, and its value without quotes or a comment. Returns NULL if it
 * accepts them, and else a remedy, such as "write a number".
 */
typedef const char *udpdk_setting_reader(const char *key, const char *value, void *context);

/** An address of an interface. Its size will not change. */
struct udpdk_if_address {
    struct in6_addr address;    /**< IPv4 as ::ffff:a.b.c.d */
    unsigned int prefix_length; /**< in its own family's bits */
    unsigned int ifindex;
    unsigned int mtu;
    int is_shared; /**< the interface and its addresses are the kernel's */
    unsigned int reserved[4];
};

#pragma GCC visibility push(default)

/* ---- Starting and stopping ---- */

/**
 * Starts udpdk from the file that `-c FILE` names anywhere in `argv`, else from $UDPDK_CONFIG.
 * Other arguments are ignored, and neither `argv` nor getopt's variables change. Otherwise the same
 * as udpdk_init_file().
 */
int udpdk_init(int argc, char *argv[]);

/**
 * Starts udpdk from the configuration file `path`, or from $UDPDK_CONFIG if `path` is NULL. In
 * place of a file, "xdp:IFACE" shares that interface with the kernel, and "loopback:" has no port.
 * With $UDPDK_SAME_HOST set it needs neither, and then has only peers; see docs/same-host.md.
 * The process may join a running instance, or start udpdk-daemon and join that; see docs/daemon.md.
 *
 * Returns 0, or -1 with errno set after logging one message; see <udpdk/observe.h>. A failed start
 * leaves no process or file behind, and may be tried again. EALREADY: udpdk is running. EEXIST:
 * a running instance has other ports, or another version. EACCES: this user may not join it.
 * EUSERS: it has 1,024 clients.
 */
int udpdk_init_file(const char *path);

/**
 * Makes the checks of udpdk_init_file() that do not need DPDK, which find most faults, and changes
 * nothing. Returns 1 in place of 0 if the process would join a running instance.
 */
int udpdk_check_file(const char *path);

/**
 * As udpdk_check_file(), by a trial start, which also finds shortages and takes as long as a real
 * one. It takes no traffic, announces no address and leaves nothing behind. Unless DPDK is running
 * already, it is made in a child process.
 */
int udpdk_try_file(const char *path);

/**
 * Finds the instance that udpdk_init_file() would join, and starts udpdk-daemon for it if there is
 * none. That daemon then stays at least until this process ends, across exec() too. See
 * docs/daemon.md.
 *
 * Returns 0, or -1 with errno set after logging one message. EACCES, which is not logged: an
 * instance runs, and this user may not join it.
 */
int udpdk_start_daemon(const char *path);

/**
 * Tells the instance that this client has changed its user. If it may then no longer share packet
 * memory with the other clients, it leaves before this returns, and says why. Without this call the
 * instance finds out within a second. In any other process it does nothing. It keeps errno.
 */
void udpdk_user_changed(void);

/**
 * Calls `reader` for each key in the file's section [app], which is the application's own. `path`
 * is as for udpdk_init_file(). Works without udpdk_init().
 *
 * Returns 0, or -1 with errno set after logging one message with the file and the line. EINVAL: the
 * reader has refused a key, or the file gives one two values.
 */
int udpdk_read_settings(const char *path, udpdk_setting_reader *reader, void *context);

/**
 * Ends blocked calls with EINTR. A thread that is not blocked gets the EINTR from its next call
 * that would block, so a signal that lands just before the call is not missed. Later calls, and
 * new threads, block as usual. It does not end a call that waits only for kernel descriptors, or
 * one made while udpdk is not running. Safe in a signal handler and at any time; `signum` is
 * ignored.
 */
void udpdk_interrupt(int signum);

/**
 * Closes all sockets, sends what is queued and stops udpdk. It waits up to a minute for a slow port
 * or slice, and a second for one that is stalled; datagrams still queued then are lost, with a
 * warning. Calls blocked on a socket fail with EBADF, and those that wait for several with EINTR.
 * Epoll sets stay open. It is safe to call twice, and after a failed start.
 */
void udpdk_cleanup(void);

/* ---- Sockets ---- */

/**
 * Opens a socket of AF_INET or AF_INET6: SOCK_DGRAM with protocol 0 or IPPROTO_UDP, or SOCK_RAW
 * with a protocol from 1 to 255. The type may have SOCK_NONBLOCK and SOCK_CLOEXEC.
 *
 * EMFILE: 4,096 sockets are open, or RLIMIT_NOFILE is reached. ENETDOWN: udpdk is not running.
 */
int udpdk_socket(int domain, int type, int protocol);

/**
 * Port 0 picks a free one from 32768 to 60999, and ports below 1024 need no privilege. If an
 * interface is shared, the kernel decides both.
 */
int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen);

int udpdk_connect(int sockfd, const struct sockaddr *addr, socklen_t addrlen);
int udpdk_shutdown(int sockfd, int how);
int udpdk_getsockname(int sockfd, struct sockaddr *addr, socklen_t *addrlen);
int udpdk_getpeername(int sockfd, struct sockaddr *addr, socklen_t *addrlen);

/** docs/sockets.md and docs/raw-sockets.md list the options. Others fail with ENOPROTOOPT. */
int udpdk_getsockopt(int sockfd, int level, int optname, void *optval, socklen_t *optlen);
int udpdk_setsockopt(int sockfd, int level, int optname, const void *optval, socklen_t optlen);

/*
 * ---- Sending. The data is copied before the call returns. If the send buffer is full, a call
 * waits, or fails with EAGAIN. ----
 */

ssize_t udpdk_send(int sockfd, const void *buf, size_t len, int flags);
ssize_t udpdk_sendto(int sockfd, const void *buf, size_t len, int flags,
                     const struct sockaddr *dest_addr, socklen_t addrlen);
ssize_t udpdk_sendmsg(int sockfd, const struct msghdr *msg, int flags);
int udpdk_sendmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags);
ssize_t udpdk_write(int fd, const void *buf, size_t count);
ssize_t udpdk_writev(int fd, const struct iovec *iov, int iovcnt);

/*
 * ---- Receiving. A call that has to wait polls for up to spin_us, and then sleeps. A signal in
 * its first 10 us is sure to end the call only if the handler calls udpdk_interrupt(). ----
 */

ssize_t udpdk_recv(int sockfd, void *buf, size_t len, int flags);
ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags, struct sockaddr *src_addr,
                       socklen_t *addrlen);
ssize_t udpdk_recvmsg(int sockfd, struct msghdr *msg, int flags);
int udpdk_recvmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags,
                   struct timespec *timeout);
ssize_t udpdk_read(int fd, void *buf, size_t count);
ssize_t udpdk_readv(int fd, const struct iovec *iov, int iovcnt);

/* ---- Descriptors ---- */

/**
 * Datagrams that the socket has sent still go out. As in Linux, a call that is blocked on it goes
 * on waiting, and keeps it bound: end that with udpdk_shutdown() first.
 */
int udpdk_close(int sockfd);

int udpdk_dup(int oldfd);
int udpdk_dup2(int oldfd, int newfd);
int udpdk_dup3(int oldfd, int newfd, int flags);

/** On a socket, O_ASYNC fails with EINVAL: udpdk sends no SIGIO. */
int udpdk_fcntl(int fd, int cmd, ...);

/**
 * On a socket: FIONBIO, FIONREAD, TIOCOUTQ, FIOCLEX, FIONCLEX, SIOCGSTAMP and SIOCGSTAMPNS. Others
 * fail with ENOTTY.
 */
int udpdk_ioctl(int fd, unsigned long request, ...);

/* ---- Waiting, for any mixture of udpdk's descriptors and the kernel's ---- */

int udpdk_poll(struct pollfd *fds, nfds_t nfds, int timeout);
int udpdk_ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *tmo_p,
                const sigset_t *sigmask);
int udpdk_select(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                 struct timeval *timeout);
int udpdk_pselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                  const struct timespec *timeout, const sigset_t *sigmask);

/**
 * Makes a set that can hold udpdk's sockets, also before udpdk_init(). Like a socket, it is for
 * udpdk's calls only. EMFILE: 1,024 sets are open.
 */
int udpdk_epoll_create1(int flags);
int udpdk_epoll_create(int size);

/** EPERM: `fd` is a udpdk socket without UDPDK_POLLABLE, and `epfd` is the kernel's own set. */
int udpdk_epoll_ctl(int epfd, int op, int fd, struct epoll_event *event);

int udpdk_epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout);
int udpdk_epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout,
                      const sigset_t *sigmask);

/* ---- Working beside the kernel's sockets, as libudpdk-preload.so does ---- */

/** For udpdk_adopt(): datagrams between this process's sockets go through udpdk too. */
#define UDPDK_ADOPT_LOOPBACK 1

/**
 * Puts a UDP socket that socket() has just returned on udpdk. The kernel socket stays behind the
 * descriptor, and carries what udpdk cannot: other interfaces, loopback, and all traffic
 * while the instance is gone. If the socket is bound to another interface's address, or gets an
 * option that udpdk lacks, it is released to the kernel again. It cannot be UDPDK_POLLABLE.
 *
 * Returns 0, or -1 and leaves the socket as it is. EXDEV: it lies in another network namespace.
 * EINVAL: it is bound. EPROTONOSUPPORT: it is not UDP. Else as udpdk_socket().
 */
int udpdk_adopt(int fd, int flags);

/**
 * Hands an adopted socket over to the kernel, with its queued datagrams and its epoll items.
 * EINVAL: it is udpdk's, but was not adopted.
 */
int udpdk_release(int fd);

/**
 * As udpdk_release(). `reason` is logged once and shown by udpdk-ctl, after the words "a UDP socket
 * goes through the kernel: ".
 */
int udpdk_release_for(int fd, const char *reason);

#define UDPDK_FD_KERNEL 0
#define UDPDK_FD_SOCKET 1
#define UDPDK_FD_SET 2
#define UDPDK_FD_HIDDEN 3 /**< the library's own: udpdk_close() and udpdk_dup2() refuse it */

/** Returns the UDPDK_FD_ kind of `fd`. Safe in a signal handler, and at any time. */
int udpdk_owner(int fd);

/** Returns the lowest descriptor from `fd` on that is not UDPDK_FD_KERNEL, or -1. As safe. */
int udpdk_next_descriptor(int fd);

/** How many datagrams the kernel has sent or received for this thread's calls on udpdk sockets. */
unsigned long udpdk_kernel_datagrams(void);

/** The same for the rings of same-host peers. See docs/same-host.md. */
unsigned long udpdk_peer_datagrams(void);

/* ---- Other ---- */

/**
 * The names and indexes of the instance's interfaces, which options, control messages and
 * sin6_scope_id use: "lo"; "port0", "vxlan0" and so on; and for xdp: and packet:, the kernel's own.
 */
unsigned int udpdk_if_nametoindex(const char *ifname);
char *udpdk_if_indextoname(unsigned int ifindex, char *ifname);

/**
 * Fills in up to `count` addresses of the instance's interfaces, and returns how many there are.
 * -1 with ENETDOWN if udpdk is not running.
 */
int udpdk_if_addresses(struct udpdk_if_address *addresses, unsigned int count);

/** Writes a hex dump of `len` bytes to standard error. Works without udpdk_init(). */
void udpdk_dump_payload(const char *payload, int len);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
