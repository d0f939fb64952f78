/* SPDX-License-Identifier: BSD-3-Clause */
/* Applies a session's rules to one packet (TS 29.244, clause 5.2). It does no I/O. */
#pragma once

#include "apps/upf/counters.h"
#include "apps/upf/filter.h"
#include "apps/upf/held.h"
#include "apps/upf/table.h"

/* What holds for a whole burst. */
struct context {
    const struct settings *settings;
    struct table *table;
    uint64_t now_ns;
    uint64_t now;
};

struct verdict {
    enum counter fate; /* COUNT_UPLINK and COUNT_DOWNLINK send it on */
    enum { WAY_TUNNEL, WAY_N6, WAY_OTHER_UE, WAY_PING } way;
    const struct pdr *pdr;
};

/* Charges the rates and the volume, and keeps a copy if it is to be buffered. `bytes` is its start.
 */
struct verdict judge(const struct context *context, struct session *session, struct arrival arrival,
                     const struct user_packet *packet, const void *bytes);

/* Takes the volume of a packet back that has passed, but could not be sent. */
void refund(struct session *session, const struct pdr *pdr, uint32_t length);
