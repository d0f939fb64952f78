/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding out which UDP flows the host's policy leaves untouched. It needs CAP_NET_ADMIN. */
#pragma once

#include "lib/monitor/report.h"

#include <stdbool.h>
#include <sys/types.h>

struct survey_needs {
    bool routes;    /* the report depends on them */
    bool conntrack; /* there is NAT */
};

bool survey_has_links(const struct monitor_request *request);

/*
 * Fills in the report's tables and reasons, for its request and for the members' sockets. A part of
 * the policy that cannot be read touches every flow.
 */
struct survey_needs survey(struct monitor_report *report);

/* Changes with the parts of the policy whose changes the kernel does not announce. */
uint64_t survey_digest(const struct monitor_request *request);
