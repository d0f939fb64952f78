/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/flow.h"

#include "poller/base/dpdk.h"

struct rte_flow *flow_offer(uint16_t id, const struct flow_pattern *pattern,
                            const struct rte_flow_action *actions)
{
    static const struct rte_flow_attr ingress = {.ingress = 1};
    struct rte_flow_error error;

    return dpdk.rte_flow_validate(id, &ingress, pattern->items, actions, &error) == 0
               ? dpdk.rte_flow_create(id, &ingress, pattern->items, actions, &error)
               : NULL;
}

void flow_destroy(uint16_t id, struct rte_flow **flow)
{
    if (*flow)
        dpdk.rte_flow_destroy(id, *flow, &(struct rte_flow_error){0});
    *flow = NULL;
}

/* ice and iavf hash a TEID only for a pattern that goes on to the inner IP header. */
bool flow_hash_teids(uint16_t id, struct rte_flow *flows[TEID_FLOWS])
{
    enum { HAS_EXTENSION = 1, INNER_IPV6 = 2, OUTER_IPV6 = 4 };
    static const struct rte_flow_action_rss by_teid = {.types = RTE_ETH_RSS_GTPU};
    static const struct rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_RSS, &by_teid}, {0}};

    for (unsigned kind = 0; kind < TEID_FLOWS; kind++) {
        struct flow_pattern pattern = {0};

        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_ETH, NULL, NULL);
        pattern_add(&pattern, kind & OUTER_IPV6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4,
                    NULL, NULL);
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_UDP, NULL, NULL);
        pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_GTPU, NULL, NULL);
        if (kind & HAS_EXTENSION)
            pattern_add(&pattern, RTE_FLOW_ITEM_TYPE_GTP_PSC, NULL, NULL);
        pattern_add(&pattern, kind & INNER_IPV6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4,
                    NULL, NULL);
        flows[kind] = flow_offer(id, &pattern, actions);
        if (!flows[kind] && kind <= HAS_EXTENSION) {
            flow_destroy(id, &flows[0]);
            return false;
        }
    }
    return true;
}
