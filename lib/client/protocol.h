/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a client and its owner say to each other, once it is admitted (rendezvous.h).
 * The owner begins with a welcome, and then answers each request. The
 * connection's end tells either that the other has gone. lib/fd/instance_ops.h says why a client
 * sends requests.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/socket/control.h"
#include "poller/base/memory_map.h"
#include "poller/base/unix_socket.h"

/* A welcome's descriptors are the spill memory, the pollers' doorbells and the memory's regions. */
enum { WELCOME_MAX_FDS = 1 + MAX_ENGINES + MAX_MEMORY_REGIONS };

struct welcome {
    char build[BUILD_SIZE]; /* stays the first member */
    int refusal;            /* an errno, or zero */
    char reason[400];
    unsigned number;
    struct shared *shared;
    unsigned engine_count;
    struct memory_map memory;
};

enum client_verb {
    REQUEST_SLEEPER_DOORBELL, /* the result is its index, and the answer has a descriptor */
    REQUEST_ALLOC,            /* `number` bytes */
    REQUEST_FREE,             /* `pointer` */
    REQUEST_START_READYFD, /* `pointer` and a descriptor, if `number` is the result: its doorbell */
    REQUEST_STOP_READYFD,  /* `pointer` */
    REQUEST_OPEN_SOCKET,   /* `params`. The result is its slot. */
    REQUEST_CONTROL_SOCKET, /* `command`, for the slot `number` */
    REQUEST_PORT_FILE,      /* the `number`th of the port `command.value`; for the stepper */
    REQUEST_POLICY,         /* the command `number`, and its text in a memfd */
    REQUEST_HOLD_INTENT,    /* its text in a memfd */
    REQUEST_RULE_COUNTERS,  /* of the rule `number` */
    REQUEST_FORK,           /* the result is the child's number, with its connection */
    REQUEST_RESUME,         /* it is no longer dormant */
    REQUEST_IDENTIFY, /* with one end of a new socket pair, which shows the process and user */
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
    int result;       /* or a negative errno */
    uint64_t packets; /* these two are a rule's */
    uint64_t bytes;
    unsigned line; /* these two tell what is wrong with a policy's text */
    char fault[RTE_SIZEOF_FIELD(struct problem, text)];
    void *pointer;
};
