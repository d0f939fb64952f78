/* SPDX-License-Identifier: BSD-3-Clause */
/* Applies a session's rules to one packet (TS 29.244, clause 5.2). It does no I/O. */
#pragma once

#include "apps/upf/counters.h"
#include "apps/upf/filter.h"
#include "apps/upf/held.h"
#include "apps/upf/settings.h"

struct verdict {
    enum counter fate;         /* COUNT_UPLINK and COUNT_DOWNLINK send it on */
    struct tunnel tunnel;      /* without one, to N6 */
    const struct qer *qfi_qer; /* whose QFI it gets, or NULL */
    bool is_for_the_core;
};

/* Charges the rates, counts the volume, and keeps a copy if it is to be buffered. `bytes` is its
 * start. */
struct verdict judge(const struct settings *settings, struct session *session,
                     struct arrival arrival, const struct user_packet *packet, const void *bytes,
                     uint64_t now_ns);
