/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk: Linux's UDP sockets at DPDK's speed.
 *
 * A socket call is `udpdk_` plus the libc name. It has libc's signature, and fails as Linux does:
 * -1 and errno. The comments below give what is supported and where udpdk differs.
 *
 * Every call is safe from any thread. Only udpdk_interrupt() is safe in a signal handler: a socket
 * call that interrupts another fails with EDEADLK. Do not cancel a thread, or longjmp, inside a
 * call. The child of a fork() has no instance and cannot start one.
 *
 * Calls that take a socket fail with EBADF if the descriptor is not open, ENOTSOCK if it is not a
 * udpdk socket, and ENETDOWN if the poller was killed in the middle of its work.
 */
#ifndef UDPDK_UDPDK_H
#define UDPDK_UDPDK_H

#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/**
 * Starts udpdk from the file that `-c FILE` names anywhere in `argv`, else from $UDPDK_CONFIG.
 * Other arguments are ignored, and neither `argv` nor getopt's variables change. Otherwise the same
 * as udpdk_init_file().
 */
int udpdk_init(int argc, char *argv[]);

/**
 * Starts udpdk from the configuration file `path`, or from $UDPDK_CONFIG if `path` is NULL.
 *
 * Returns 0, or -1 with errno set after writing one message to standard error. A failed start
 * leaves no process or file behind, and may be tried again. EALREADY: udpdk is running.
 */
int udpdk_init_file(const char *path);

/**
 * Ends blocked calls with EINTR. A thread that is not blocked gets the EINTR from its next call
 * that would block, so a signal that lands just before the call is not missed. Later calls, and
 * new threads, block as usual. Safe in a signal handler and at any time; `signum` is ignored.
 */
void udpdk_interrupt(int signum);

/**
 * Closes all sockets, sends what is queued (waiting up to a second for the link) and stops udpdk.
 * Blocked calls fail with EBADF. Safe twice, and after a failed start.
 */
void udpdk_cleanup(void);

/**
 * Opens a socket: AF_INET, SOCK_DGRAM with any of SOCK_NONBLOCK and SOCK_CLOEXEC, and protocol 0 or
 * IPPROTO_UDP. The result is a real descriptor, to be used with udpdk calls only.
 *
 * EMFILE: 4,096 sockets are open, or RLIMIT_NOFILE is reached. ENETDOWN: udpdk is not running.
 */
int udpdk_socket(int domain, int type, int protocol);

/**
 * Binds a socket. Port 0 picks a free one from 32768 to 60999; ports below 1024 need no privilege.
 * A socket bound to a datagram's own address receives it in preference to a wildcard socket.
 */
int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen);

/**
 * Sends a datagram of 0 to 65,507 bytes, copying it before the call returns. An unbound socket gets
 * an ephemeral port. With the send buffer full the call waits, or fails with EAGAIN under
 * SOCK_NONBLOCK, MSG_DONTWAIT or an expired SO_SNDTIMEO.
 *
 * EOPNOTSUPP: MSG_OOB or MSG_MORE. EACCES: a broadcast address.
 */
ssize_t udpdk_sendto(int sockfd, const void *buf, size_t len, int flags,
                     const struct sockaddr *dest_addr, socklen_t addrlen);

/**
 * Receives one datagram; what does not fit in `len` bytes is discarded. With none queued the call
 * waits, or fails with EAGAIN under SOCK_NONBLOCK, MSG_DONTWAIT or an expired SO_RCVTIMEO. MSG_PEEK
 * and MSG_TRUNC are honoured.
 *
 * EINTR: udpdk_interrupt(), or a signal handler ran while the call slept. Without a timeout, the
 * call goes on waiting if every handler of the process has SA_RESTART. A handler that runs while
 * the call still polls (for spin_us) ends it only by calling udpdk_interrupt().
 */
ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags, struct sockaddr *src_addr,
                       socklen_t *addrlen);

/** Reads an option that udpdk_setsockopt() can set. */
int udpdk_getsockopt(int sockfd, int level, int optname, void *optval, socklen_t *optlen);

/**
 * Sets SO_RCVTIMEO, SO_SNDTIMEO, SO_RCVBUF, SO_SNDBUF, SO_REUSEADDR or SO_REUSEPORT at SOL_SOCKET.
 * Any other option fails with ENOPROTOOPT.
 *
 * Buffer sizes start at 212,992 bytes. A new value is capped at 4 MiB and doubled, whatever the
 * kernel's sysctls say. A queued datagram counts as its length plus 512 bytes a packet buffer.
 */
int udpdk_setsockopt(int sockfd, int level, int optname, const void *optval, socklen_t optlen);

/**
 * Closes a socket. Datagrams that it has sent still go out, and calls blocked on it fail with
 * EBADF. Any other descriptor is passed to close().
 */
int udpdk_close(int sockfd);

/** Writes a hex dump of `len` bytes to standard error. Works without udpdk_init(). */
void udpdk_dump_payload(const char *payload, int len);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
