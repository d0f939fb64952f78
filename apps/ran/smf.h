/* SPDX-License-Identifier: BSD-3-Clause */
/* The SMF: it keeps a window of requests open, repeats them, and leads each session through its
 * life. */
#pragma once

#include "apps/common/user_plane.h"
#include "apps/ran/requests.h"
#include "apps/ran/tally.h"

enum { WINDOW = 64, EXCHANGES = 4 * WINDOW };

/* Numbers of UEs, first in and first out. It has room for all that come and go. */
struct ue_queue {
    uint32_t *entries;
    uint64_t head;
    uint64_t tail;
};

struct smf {
    struct peering peering;
    struct tallies *tallies;
    int fd;
    struct ue *ues; /* those that stay, and then those that come and go */
    uint32_t passing_count;
    struct ue_queue absent;
    struct ue_queue staying; /* for the plan's `hold` */
    uint64_t sessions;
    bool is_associated;
    bool is_silent; /* a request has had no answer, and none has come since */

    unsigned open_count;
    uint32_t sequence;
    uint64_t checked_at;
    struct exchange {
        uint8_t type; /* zero in a free one */
        uint8_t tries;
        uint32_t sequence;
        uint32_t ue;
        uint64_t began_at;
    } exchanges[EXCHANGES]; /* by sequence number */
};

/* False after complaining. Call smf_stop() either way. */
bool smf_start(struct smf *smf, const struct plan *plan, struct tallies *tallies);
void smf_stop(struct smf *smf);

static inline bool smf_has_room(const struct smf *smf)
{
    return smf->open_count < WINDOW;
}

/* Needs room. An establishment is followed by the modification, and for a passing UE by the
 * deletion. */
void smf_request(struct smf *smf, uint8_t type, uint32_t ue);

/* Starts one more churning UE. False if no request may be sent, or all UEs are attached. */
bool smf_admit(struct smf *smf);

/* Retransmits requests, and deletes the sessions whose hold has ended by `leaving_ns`. */
void smf_tick(struct smf *smf, uint64_t now, uint64_t leaving_ns);

void smf_receive(struct smf *smf, const struct udpdk_buffer *datagram, uint64_t now);
