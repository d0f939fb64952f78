/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What udpdk-ctl asks: one line, with a verb and perhaps a JSON object after a space. The answer is
 * a line of JSON, which has "error" if it is a refusal. A capture's pcapng follows that line.
 * After the answer to a change, the client sends its text, and gets another answer.
 */
#pragma once

#include "lib/qos/commands.h"
#include "poller/shm/tap.h"

enum { CONTROL_MAX_REQUEST = 256 << 10 };

struct control_request {
    enum {
        ASK_FOR_STATS,
        ASK_FOR_NEIGHBOURS,
        ASK_FOR_ROUTES,
        ASK_FOR_CAPTURE,
        ASK_FOR_RULES,
        ASK_FOR_SLICES,
        ASK_FOR_CHANGE
    } verb;

    uint32_t from;               /* the first id, for the rules */
    enum policy_command command; /* these two for a change */
    size_t size;

    /* For a capture. */
    int section;    /* the N of the one [portN] that it is for, or -1 */
    uint64_t count; /* of packets, after which it ends; or zero */
    struct tap_wish wish;
};

/* Returns NULL, or why it is refused. */
const char *control_request_read(struct control_request *request, const char *text, size_t size);
