/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The daemon is two processes. The child runs the instance, without privileges once it has started.
 * The parent keeps them, maps nothing that a client can write, and takes from the child only these
 * messages, over a sequenced-packet socket.
 */
#pragma once

#include "lib/client/rendezvous.h"
#include "lib/owner/service.h"
#include "lib/qos/files.h"

#include <sysexits.h>

enum { EXIT_RESTART = EX_TEMPFAIL };

struct child_message {
    enum child_news {
        CHILD_STARTED,  /* or has failed to: `report` */
        CHILD_RELOADED, /* the same */
        CHILD_REATTACH, /* `index` is the interface's, or zero if it needs no XDP program */
    } news;
    unsigned index;
    struct daemon_report report;
    char folder[FOLDER_SIZE]; /* the instance's */
};

/* The parent's one message is a struct policy_paths, with the files' descriptors. */

/* With all signals blocked. `service` lacks its functions. */
_Noreturn void child_run(const struct config *config, struct service *service, int channel);

/* Between the two forms of a problem. The second trusts nothing in the report. */
struct daemon_report report_from_problem(int result, const struct problem *problem);
struct problem problem_from_report(const struct daemon_report *report);
