/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The owner's check of the routes and neighbours that senders have cached. The kernel announces no
 * lower path MTU, and probes a neighbour only while it is used.
 */
#pragma once

#include "lib/host/view.h"

struct watch {
    struct answer *answers; /* ANSWER_SLOTS of them; `asked_at` is when the sender asked */
    uint64_t tail;
    uint64_t last_report_at;
    uint64_t checked_at;
};

/* Call it at least once a second. It invalidates the cached routes if an answer has changed. */
void watch_run(struct watch *watch, struct shared *shared, struct host_view *view,
               struct netlink *netlink);
