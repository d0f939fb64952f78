/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sending and receiving without a copy: the application works in udpdk's packet buffers.
 *
 * The application holds a buffer from udpdk_buffers_get() or udpdk_buffers_receive() until
 * udpdk_buffers_send() or udpdk_buffers_return(). A buffer belongs to no socket and no thread: it
 * may be received on one and sent on another, and outlives the socket that it came from.
 * udpdk_cleanup() takes all buffers back, and their memory must not be touched after it.
 *
 * The calls work on any udpdk socket, and mix with the copying ones in any order. On another
 * descriptor they fail with ENOTSOCK, or EBADF if it is not open. All return -1 and set errno on
 * failure. docs/zero-copy.md has an example, and the cases in which udpdk copies after all.
 */
#ifndef UDPDK_ZERO_COPY_H
#define UDPDK_ZERO_COPY_H

#include <stdint.h>
#include <udpdk/udpdk.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The most that udpdk_buffers_get() can be asked for. */
#define UDPDK_BUFFER_MAX 65527

/** At least this many bytes lie between `begin` and `data` in a buffer from udpdk. */
#define UDPDK_BUFFER_HEADROOM 96

/** Describes one zero-copy buffer. It may be copied and moved as a whole. Its size will not change.
 */
struct udpdk_buffer {
    /**
     * The UDP payload, or a raw socket's packet. To add or remove a header, move `data` and change
     * `length`, keeping between `begin` and `end`. A send may overwrite what lies outside the
     * payload, even if it fails.
     */
    void *data;
    size_t length;
    void *begin;
    void *end;

    /** Where it came from, and where it will go. AF_UNSPEC: to the socket's connected peer. */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;

    /** If not zero, it holds several datagrams of this size, as with UDP_GRO and UDP_SEGMENT. */
    uint32_t segment_size;

    /** udpdk's own: the mbuf, and a cookie that tells a stale copy from the current one. */
    void *handle;
    uint64_t cookie;

    /**
     * The interface that it arrived on, as udpdk_if_nametoindex() numbers it. Zero in a new buffer,
     * and if it came through the kernel to a socket without IP_PKTINFO or IPV6_RECVPKTINFO.
     */
    uint32_t ifindex;

    uint32_t reserved[3];
};

#pragma GCC visibility push(default)

/**
 * Gets up to `count` buffers to fill, each with a `length` of `size` and AF_UNSPEC. Never waits.
 * Returns how many, which is at least one unless `count` is zero. They are not cleared, and may
 * hold other datagrams: write every byte that is to be sent.
 *
 * ENOBUFS: the remaining buffers are needed to receive. EMSGSIZE: `size` is over UDPDK_BUFFER_MAX.
 * ENETDOWN: udpdk is not running.
 */
int udpdk_buffers_get(struct udpdk_buffer *buffers, unsigned int count, size_t size);

/**
 * Waits for a datagram as udpdk_recv() does, and takes it with any others that are queued, up to
 * `count`. Returns how many, or zero once the socket is shut down for reading and empty.
 *
 * `flags` may be MSG_DONTWAIT; others fail with EINVAL. Control messages are not delivered.
 * While the application holds too many buffers, datagrams stay queued and the call keeps waiting.
 */
int udpdk_buffers_receive(int sockfd, struct udpdk_buffer *buffers, unsigned int count, int flags);

/**
 * Sends each buffer as udpdk_sendmmsg() would, and returns how many it has sent. Those are udpdk's
 * again; the rest are still the caller's. It fails only if the first cannot be sent.
 *
 * `flags` may be MSG_DONTWAIT and MSG_NOSIGNAL. EINVAL: another flag; the buffer was already sent
 * or returned; or the payload is not between `begin` and `end`.
 */
int udpdk_buffers_send(int sockfd, const struct udpdk_buffer *buffers, unsigned int count,
                       int flags);

/**
 * Frees buffers, and returns 0. EINVAL: a buffer was already sent or returned; it is
 * skipped, and the others are freed.
 */
int udpdk_buffers_return(const struct udpdk_buffer *buffers, unsigned int count);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
