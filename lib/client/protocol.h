/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a tenant and its landlord say to each other, over a sequenced-packet socket in the
 * instance's folder. The landlord begins with a welcome, and then answers each request. The
 * connection's end tells either that the other has gone. poller/shm/client.h says why a tenant must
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

enum tenant_verb {
    ASK_POLLER_BELL,  /* of the engine `first`. The answer has a descriptor. */
    ASK_SLEEPER_BELL, /* the same; the result is its index */
    ASK_SPILL_MEMORY, /* the answer has its descriptor */
    ASK_BUFFERS,      /* tenants_serve(), now */
    ASK_ALLOC,        /* `size` bytes */
    ASK_FREE,         /* `pointer` */
    ASK_START_BEACON, /* `pointer`, as bell `first`. The request has a descriptor. */
    ASK_STOP_BEACON,
    ASK_TO_LEAVE, /* the process goes on, and so does its EAL */
    ASK_OPEN,     /* of the domain `first` and the raw protocol in the first byte, for the
                     descriptor `second`. The result is its slot. */

    /* For the socket in `slot`. */
    ASK_CLOSE,
    ASK_BIND, /* these three have `size` bytes, if `pointer` is set */
    ASK_CONNECT,
    ASK_SET_OPTION, /* of the level `first` and the name `second` */
    ASK_SHUTDOWN,   /* `first` is how */
    ASK_PREPARE_TO_SEND,
    ASK_NOTE_TOO_LONG, /* `first` is the MTU, and the bytes are an endpoint */
    ASK_TAKE_ERROR,    /* the answer's `pointer` */
    ASK_LOOP_BACK,     /* the mbuf `pointer`; `first` tells whether it has left too */
    ASK_WATCH,         /* `pointer` */
    ASK_UNWATCH,
};

struct tenant_request {
    enum tenant_verb verb;
    unsigned slot;
    int first;
    int second;
    socklen_t size;
    void *pointer;
    char bytes[sizeof(struct group_source_req)]; /* no call reads more */
};

struct tenant_answer {
    int result; /* or a negative errno */
    void *pointer;
    struct ip_address sources[FAMILY_COUNT]; /* the socket's */
};

struct unix_address landlord_address(const struct runtime *runtime);

/* Of the devices, their VLANs and their addresses. */
uint32_t ports_digest(const struct config *config);
