/* SPDX-License-Identifier: BSD-3-Clause */
/* One worker's zero-copy packet path, between its sockets on N3 and N6. */
#pragma once

#include "apps/common/user_plane.h"
#include "apps/upf/verdict.h"

enum { TO_N3, TO_N6_IPV4, TO_N6_IPV6, OUTBOXES };

struct forwarder {
    const struct settings *settings;
    const struct table *table;
    struct counters counters;
    uint64_t now_ns;
    uint64_t errors_due_at;
    struct tx_batch tx_batches[OUTBOXES];
};

/* The table must not change during these calls. Each flushes its TX batches before it returns. */

void forward_burst(struct forwarder *self, struct udpdk_buffer *buffers, unsigned count,
                   bool is_from_n3);

/* Gives a session's held packets to its rules again. */
void forward_held(struct forwarder *self, struct session *session);

void forward_end_marker(struct forwarder *self, struct tunnel tunnel);
