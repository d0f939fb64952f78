/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a client and its owner say to each other, over a sequenced-packet socket in the
 * instance's folder. The owner begins with a welcome, and then answers each request. The
 * connection's end tells either that the other has gone. poller/shm/client.h says why a client must
 * ask.
 */
#pragma once

#include "lib/config/config.h"
#include "poller/base/unix_socket.h"
#include "poller/shm/shared.h"

struct welcome {
    char build[BUILD_SIZE]; /* stays the first member */
    int refusal;            /* an errno, or zero */
    char reason[400];
    uint32_t ports; /* see ports_digest() */
    unsigned number;
    struct shared *shared;
    uint64_t instance; /* at random */
};

enum client_verb {
    REQUEST_POLLER_DOORBELL,  /* of the engine `first`. The answer has a descriptor. */
    REQUEST_SLEEPER_DOORBELL, /* the same; the result is its index */
    REQUEST_SPILL_MEMORY,     /* the answer has its descriptor */
    REQUEST_BUFFERS,          /* clients_serve(), now */
    REQUEST_ALLOC,            /* `size` bytes */
    REQUEST_FREE,             /* `pointer` */
    REQUEST_START_READYFD,    /* `pointer`, as doorbell `first`. The request has a descriptor. */
    REQUEST_STOP_READYFD,
    REQUEST_TO_LEAVE, /* the process goes on, and so does its EAL */
    REQUEST_OPEN,     /* of the domain `first` and the raw protocol in the first byte, for the
                     descriptor `second`. The result is its slot. */

    /* For the socket in `slot`. */
    REQUEST_CLOSE,
    REQUEST_BIND, /* these three have `size` bytes, if `pointer` is set */
    REQUEST_CONNECT,
    REQUEST_SET_OPTION, /* of the level `first` and the name `second` */
    REQUEST_SHUTDOWN,   /* `first` is how */
    REQUEST_PREPARE_TO_SEND,
    REQUEST_NOTE_TOO_LONG, /* `first` is the MTU, and the bytes are an endpoint */
    REQUEST_TAKE_ERROR,    /* the answer's `pointer` */
    REQUEST_LOOP_BACK,     /* the mbuf `pointer`; `first` tells whether it has left too */
    REQUEST_ADD_EPITEM,    /* `pointer` */
    REQUEST_REMOVE_EPITEM,
};

struct client_request {
    enum client_verb verb;
    unsigned slot;
    int first;
    int second;
    socklen_t size;
    void *pointer;
    char bytes[sizeof(struct group_source_req)]; /* no call reads more */
};

struct client_answer {
    int result; /* or a negative errno */
    void *pointer;
    struct ip_address sources[FAMILY_COUNT]; /* the socket's */
};

struct unix_address owner_address(const struct runtime *runtime);

/* Of the devices, their VLANs and their addresses. */
uint32_t ports_digest(const struct config *config);
