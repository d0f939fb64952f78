/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How the library runs the udpdk-poller program:
 *
 *     udpdk-poller --attach FOLDER ADDRESS EAL-ARGUMENT...
 *     udpdk-poller --check EAL-ARGUMENT...
 *
 * The first polls for the instance whose folder and struct shared these are. The second only
 * parses, because on a bad argument the EAL prints to standard output and may exit.
 */
#pragma once

#include "poller/base/limits.h"

#define POLLER_ATTACH "--attach"
#define POLLER_CHECK "--check"

/* The descriptors that the program starts with. */
enum {
    /* A sequenced-packet socket. Its end tells either side that the other is gone. */
    POLLER_FD_LIFELINE = 3,
    POLLER_FD_WATCHER_DOORBELL,
    POLLER_FD_FOLDER_LOCK,
    POLLER_FD_SPILL_MEMORY,
    POLLER_FD_OWN_DOORBELLS, /* one for each engine */
    POLLER_FD_END = POLLER_FD_OWN_DOORBELLS + MAX_ENGINES,
};

/*
 * On the lifeline the poller first sends POLLER_OK, or a text that says why it cannot work. It
 * answers each request in the same way, once it has done it.
 */
#define POLLER_OK "+"

/* It adds one to `poller_beats` at least this often, whatever its loops are doing. */
enum { POLLER_HEARTBEAT_MS = 100 };

struct poller_request {
    enum {
        POLLER_SYNC_LINKS,    /* let the drivers see their links' state */
        POLLER_TAKE_DOORBELL, /* whose descriptor comes with the request */
        POLLER_DROP_DOORBELL,
    } verb;
    unsigned doorbell;
};
