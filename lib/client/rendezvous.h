/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a client finds an owner, and what they say before the welcome. Every owner listens in its
 * folder. A daemon also has abstract addresses, which a whole network namespace can reach: a
 * sequenced-packet socket at each while its instance runs, and a stream socket, as a lock, for as
 * long as the daemon lives.
 */
#pragma once

#include "lib/client/run_id.h"
#include "lib/config/config.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/instance.h"

#define RUN_ID_VARIABLE "UDPDK_RUN_ID"

enum { RENDEZVOUS_LOCK = SOCK_STREAM, RENDEZVOUS_VERSION = 1, REASON_TEXT_SIZE = 400 };

/* The client's first message. It may come with a pass (pass.h). */
struct hello {
    uint32_t version; /* stays the first member */
    enum purpose {
        PURPOSE_JOIN,
        PURPOSE_ASK,  /* only whether it could */
        PURPOSE_HOLD, /* the same, and the daemon stays while the process lives */
    } purpose;
    struct run_id run;
    uint32_t ports; /* see ports_digest() */
    uint8_t outlasts;
    uint8_t bypasses_host_policy;
    uint8_t shares_sockets; /* with other processes, since a fork */
    /* If it wants nothing but shared interfaces: any daemon that has one of these will do. */
    char shared_devices[MAX_PORTS][sizeof("xdp:") + IF_NAMESIZE];
};

/* The answer. An owner that ends or restarts closes the connection without one. */
struct verdict {
    int refusal;                   /* an errno, or zero */
    char reason[REASON_TEXT_SIZE]; /* without a refusal: what it will not get, or empty */
    char name[NAME_SIZE];
    char build[BUILD_SIZE];
};

/* What a daemon tells the process that has started it, on descriptor 3. */
#define DAEMON_ON_DEMAND "on-demand"
enum { DAEMON_FD_STARTER = 3 };

struct daemon_report {
    int result; /* -EADDRINUSE without a text: another daemon was quicker */
    unsigned port;
    char key[32];
    char text[RTE_SIZEOF_FIELD(struct problem, text)];
};

struct unix_address rendezvous_in_folder(const char *folder);

/* One for each xdp: device, or else one for all the ports. Returns how many. */
unsigned rendezvous_addresses(const struct config *config,
                              struct unix_address addresses[MAX_PORTS]);

/* From $UDPDK_RUN_ID, or else at random. A child of fork() has its parent's. */
struct run_id rendezvous_run_id(void);

/* Of the devices, their VLANs and their addresses. */
uint32_t ports_digest(const struct config *config);

/* Whether the file or $UDPDK_HOST_POLICY says so, for any port. */
bool bypasses_host_policy(const struct config *config);
