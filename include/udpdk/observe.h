/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk's log and counters for the application, and the application's for udpdk-ctl.
 * docs/operating.md has the rest of what an operator can see.
 */
#ifndef UDPDK_OBSERVE_H
#define UDPDK_OBSERVE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The levels of messages, which are syslog's. */
#define UDPDK_LOG_OFF 0
#define UDPDK_LOG_ERROR 3   /**< why a start has failed, or sockets will */
#define UDPDK_LOG_WARNING 4 /**< it works, but not as it was meant to */
#define UDPDK_LOG_NOTICE 5  /**< the start, and why the kernel is used; the default */
#define UDPDK_LOG_INFO 6    /**< links and captures that come and go */
#define UDPDK_LOG_DEBUG 7   /**< DPDK's own log too */

/**
 * Gets one line, without "udpdk: " and without a newline. It is called on any thread, udpdk's own
 * too, but never on two at once. It should not wait for long, and must not call udpdk.
 */
typedef void udpdk_log_callback(int level, const char *message, void *context);

struct udpdk_counter {
    char name[56]; /**< such as "port0_rx_packets" or "drop_socket_full" */
    uint64_t value;
};

/** The kinds of an application's counters. */
#define UDPDK_KIND_EVENTS 0
#define UDPDK_KIND_DROPS 1
#define UDPDK_KIND_GAUGE 2 /**< it can fall too */

struct udpdk_app_counter {
    const char *name;    /**< up to 31 of a-z, 0-9 and _ */
    const char *meaning; /**< for people. It may change, and is cut to 191 bytes. */
    uint64_t value;
    int kind;
};

/**
 * Writes a page of sessions into `json`, as the text {"sessions": [...], "next": N}, and returns
 * its length. Each session is an object. `from` is zero, or the `next` of the page before; the last
 * page's is zero. It must not call udpdk_publish().
 */
typedef size_t udpdk_session_lister(uint64_t from, char *json, size_t room, void *context);

#pragma GCC visibility push(default)

/**
 * Sends messages to `callback`, or to standard error again if that is NULL. Once it has returned,
 * the earlier callback is not running and will not be called. Works without udpdk_init().
 */
void udpdk_log_to(udpdk_log_callback *callback, void *context);

/**
 * Keeps messages up to `level`, in place of what $UDPDK_LOG says, and returns the earlier level. A
 * negative one changes nothing. Works without udpdk_init().
 */
int udpdk_log_level(int level);

/**
 * Fills in up to `count` of the instance's counters, and returns how many there are. Later releases
 * may add some anywhere, so look them up by name. It takes no datapath lock.
 *
 * Returns -1 with ENETDOWN if udpdk is not running.
 */
int udpdk_counters(struct udpdk_counter *counters, unsigned int count);

/**
 * Shows up to 64 counters in `udpdk-ctl stats` and `metrics`, in place of this process's earlier
 * ones, for 5 s. So call it regularly, such as ten times a second. A `count` of zero withdraws
 * them. If `udpdk-ctl sessions` is waiting, it also calls `lister`, unless that is NULL.
 *
 * Returns 1 if it has called `lister`, and should be called again soon for the next page, or else
 * 0. -1 with EINVAL: a wrong name or kind, or too many counters. ENOSPC: eight other processes of
 * the instance publish. ENETDOWN: udpdk is not running.
 */
int udpdk_publish(const struct udpdk_app_counter *counters, unsigned int count,
                  udpdk_session_lister *lister, void *context);

/**
 * Shows an IP packet that the application drops to `udpdk-ctl capture --dropped`, with a comment
 * such as "rate: over its limit". It keeps the first 256 bytes; `length` may be zero. Without such
 * a capture it returns at once. It counts nothing, and keeps errno.
 */
void udpdk_capture_drop(const void *packet, size_t length, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
