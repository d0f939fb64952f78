/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How the library runs the udpdk-poller program:
 *
 *     udpdk-poller --attach FOLDER ADDRESS [EAL-ARGUMENT]...
 *     udpdk-poller --check EAL-ARGUMENT...
 *
 * The first polls for the instance whose folder and struct shared these are. Without EAL arguments
 * it starts no EAL, and its first message is a struct memory_map, with the regions' descriptors.
 * The second only parses, because on a bad argument the EAL prints to standard output and may exit.
 */
#pragma once

#include "poller/base/limits.h"

#define POLLER_ATTACH "--attach"
#define POLLER_CHECK "--check"

/* The descriptors that the program starts with. */
enum {
    /* A sequenced-packet socket. Its end tells either side that the other is gone. */
    POLLER_FD_LIFELINE = 3,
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

/* A descriptor comes with each that takes something. */
struct poller_request {
    enum {
        POLLER_TAKE_DOORBELL,
        POLLER_DROP_DOORBELL,
        POLLER_TAKE_REINJECT_FILE,
        POLLER_DROP_PORT,       /* its files and its connection; and the driver sees its link */
        POLLER_TAKE_PORT_FILE,  /* the port's next */
        POLLER_TAKE_CONNECTION, /* to a port's peer, which must not hear of the owner's end first */
        POLLER_START,           /* it has all descriptors, and may poll */
    } verb;
    unsigned number; /* of the doorbell, file or port */
};
