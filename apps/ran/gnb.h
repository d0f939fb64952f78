/* SPDX-License-Identifier: BSD-3-Clause */
/* The gNB and its UEs: probes go up their tunnels, and the mirror's replies come down. */
#pragma once

#include "apps/common/user_plane.h"
#include "apps/ran/requests.h"
#include "apps/ran/tally.h"

struct gnb {
    const struct plan *plan;
    struct tallies *tallies;
    struct ue *ues;
    int fd;
    uint32_t stream;
    uint64_t sent;
    uint64_t queried_at;
    bool has_answer;     /* to the last query */
    uint32_t cursors[2]; /* among the other UEs, and the heavy ones */
};

/* Sends up to a burst, and returns how many had room; -1 after complaining. */
int gnb_send(struct gnb *gnb, uint64_t count, uint64_t now);

/* Asks the mirror what it has seen of an interval that is over, or of the total. */
void gnb_query(struct gnb *gnb, const struct tally *tally);

void gnb_receive(struct gnb *gnb, const struct udpdk_buffer *datagram, uint64_t now);
