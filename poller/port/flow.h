/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules in a NIC, by rte_flow. */
#pragma once

#include <rte_flow.h>
#include <stdbool.h>

/* Start from all zeros, and add headers from the outermost on. */
struct flow_pattern {
    unsigned count;
    struct rte_flow_item items[8];
};

/* `spec` and `mask` are NULL for any header of that type. */
static inline void pattern_add(struct flow_pattern *pattern, enum rte_flow_item_type type,
                               const void *spec, const void *mask)
{
    pattern->items[pattern->count++] = (struct rte_flow_item){type, spec, NULL, mask};
}

/* NULL unless the device both validates and takes it. */
struct rte_flow *flow_offer(uint16_t id, const struct flow_pattern *pattern,
                            const struct rte_flow_action *actions);

/* Takes NULL too. */
void flow_destroy(uint16_t id, struct rte_flow **flow);

/* One for each outer and inner family, with and without an extension header. */
enum { TEID_FLOWS = 8 };

/* Has RSS go by GTP-U's TEID. False, with no flow left, unless it will for IPv4 in IPv4. */
bool flow_hash_teids(uint16_t id, struct rte_flow *flows[TEID_FLOWS]);
