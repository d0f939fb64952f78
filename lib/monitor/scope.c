/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/scope.h"

#include "poller/bpf/host_table.h"

#include <string.h>

/* Two families share a table with their untouched addresses, of which 31 count. */
enum { MAX_TOUCHES = (HOST_TABLE_RANGES - 32) / 2 };

/* From here on peers are no longer told apart, and then nor are ports. */
enum { ALL_PEERS_FROM = MAX_TOUCHES * 3 / 4, ALL_PORTS_FROM = MAX_TOUCHES - 2 };

/* An outbound touch covers inbound packets too. */
static bool is_absorbed(struct scope *scope, const struct touch *touch)
{
    LIST_EACH (known, &scope->touches) {
        struct box both = known->box;

        if ((touch->is_outbound && !known->is_outbound) || (touch->reason && !known->reason) ||
            !box_absorb(&both, &touch->box))
            continue;
        if (known->reason == touch->reason && known->is_outbound == touch->is_outbound)
            known->box = both;
        if (memcmp(&both, &known->box, sizeof(both)) == 0)
            return true;
    }
    return false;
}

void scope_touch(struct scope *scope, struct box box, bool is_outbound, const char *reason)
{
    struct touch touch = {box, reason, is_outbound};

    if (!ranges_overlap(&scope->addresses, box.on[AXIS_LOCAL]) || is_absorbed(scope, &touch))
        return;
    if (scope->touches.count >= ALL_PEERS_FROM) {
        touch.box = ALL_FLOWS;
        touch.reason = "the host's rules tell more flows apart than udpdk can follow";
        if (scope->touches.count < ALL_PORTS_FROM)
            touch.box.on[AXIS_PORT] = box.on[AXIS_PORT];
        if (is_absorbed(scope, &touch))
            return;
    }
    LIST_ADD(&scope->touches, touch);
}

void scope_touch_all(struct scope *scope, const char *reason)
{
    scope_touch(scope, ALL_FLOWS, true, reason);
}
