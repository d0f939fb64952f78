/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk's log and counters, for an application that reports them along with its own.
 * docs/operating.md has the rest of what an operator can see.
 */
#ifndef UDPDK_OBSERVE_H
#define UDPDK_OBSERVE_H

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

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
