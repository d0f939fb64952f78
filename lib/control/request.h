/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * udpdk-ctl's protocol. A request is one line: a verb, and perhaps a JSON object after a space. The
 * reply is a line of JSON, which has "error" if the request is refused. A capture's pcapng follows
 * that line. After the reply to a change, the client sends its text, and gets a second reply.
 */
#pragma once

#include "lib/qos/commands.h"
#include "poller/engine/instance.h"

enum { CONTROL_MAX_REQUEST = 256 << 10 };

struct control_request {
    /* Those from VERB_CAPTURE on have arguments. */
    enum {
        VERB_STATS,
        VERB_NEIGHBOURS,
        VERB_ROUTES,
        VERB_SLICES,
        VERB_CAPTURE,
        VERB_RULES,
        VERB_SESSIONS,
        VERB_CHANGE
    } verb;

    uint64_t from;               /* the first id, for the rules or the sessions */
    enum policy_command command; /* these two for a change */
    size_t size;

    /* For a capture. */
    int section;    /* the N of the one [portN] that it is for, or -1 */
    uint64_t count; /* of packets, after which it ends; or zero */
    struct tap_config tap;
};

/* Returns 0, or -EINVAL after describing the problem. */
int control_request_read(struct control_request *request, const char *text, size_t size,
                         struct problem *problem);
