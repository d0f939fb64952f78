/* SPDX-License-Identifier: BSD-3-Clause */
/* The SMF's requests. A session has a PDR and a FAR each way, one QER and one URR. */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/ran/plan.h"

enum { UPLINK_RULE = 1, DOWNLINK_RULE = 2, SESSION_QFI = 9 };

struct ue {
    uint64_t seid; /* the UPF's; zero without a session */
    uint32_t teid; /* for the uplink. The downlink's, and our SEID, are ue_id(). */
    in_addr_t n3;
    uint32_t newest; /* the highest sequence number that has come back */
    uint64_t leaves_at;
};

static inline uint32_t ue_id(uint32_t ue)
{
    return ue + 1;
}

/* What the two nodes know of each other. */
struct peering {
    const struct plan *plan;
    in_addr_t smf;
    uint32_t started_at;
    bool upf_chooses_teids;
    in_addr_t n3;       /* if it does not */
    uint32_t teid_base; /* of the range that it has given us then */
    in_addr_t gnb;
};

/* `type` is one of the association's or the session's. The same arguments give the same bytes. */
void request_write(const struct peering *peering, uint8_t type, uint32_t sequence, uint32_t number,
                   const struct ue *ue, struct pfcp_writer *out);
