/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/qdisc.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <string.h>

bool qdisc_only_queues(const struct attributes *qdisc)
{
    static const char *const kinds[] = {"noqueue", "noop",       "mq",      "pfifo",
                                        "bfifo",   "pfifo_fast", "ingress", "clsact",
                                        "sfq",     "fq_codel",   "fq_pie",  "codel"};
    const char *kind = attribute_text(qdisc->at[TCA_KIND]);

    if (strcmp(kind, "fq") == 0)
        return attribute_u32(attributes_in(qdisc->at[TCA_OPTIONS]).at[TCA_FQ_FLOW_MAX_RATE]) ==
               UINT32_MAX;
    for (size_t i = 0; i < MNL_ARRAY_SIZE(kinds); i++)
        if (strcmp(kind, kinds[i]) == 0)
            return true;
    return false;
}
