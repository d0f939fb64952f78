/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a client and its owner say to each other, over a sequenced-packet socket in the
 * instance's folder. The owner begins with a welcome, and then answers each request. The
 * connection's end tells either that the other has gone. poller/shm/client.h says why a client
 * sends requests.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/socket/control.h"
#include "poller/base/unix_socket.h"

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
    /* The answers to these three have a descriptor. */
    REQUEST_POLLER_DOORBELL,  /* of the engine `number` */
    REQUEST_SLEEPER_DOORBELL, /* the result is its index */
    REQUEST_SPILL_MEMORY,

    REQUEST_BUFFERS,        /* clients_serve(), now */
    REQUEST_ALLOC,          /* `number` bytes */
    REQUEST_FREE,           /* `pointer` */
    REQUEST_START_READYFD,  /* `pointer`, as doorbell `number`. The request has a descriptor. */
    REQUEST_STOP_READYFD,   /* `pointer` */
    REQUEST_OPEN_SOCKET,    /* `params`. The result is its slot. */
    REQUEST_CONTROL_SOCKET, /* `command`, for the slot `number` */
    REQUEST_TO_LEAVE,       /* the process goes on, and so does its EAL */
};

struct client_request {
    enum client_verb verb;
    int number;
    void *pointer;
    struct socket_params params;
    struct socket_command command;
    char data[sizeof(struct group_source_req)]; /* the command's; no call reads more */
};

struct client_answer {
    int result; /* or a negative errno */
    void *pointer;
    struct ip_address sources[FAMILY_COUNT]; /* the socket's */
};

struct unix_address owner_address(const struct runtime *runtime);

/* Of the devices, their VLANs and their addresses. */
uint32_t ports_digest(const struct config *config);
