/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps busy senders from monopolising an engine whose ports are kernel sockets.
 *
 * There the lock's holder spends microseconds on each frame, and a sender can queue twenty times as
 * fast. Full rings would then stand before every other thread's datagram, and a holder that was
 * preempted would wait for a core behind all who fill them. So threads that send back to back take
 * time slices in order of arrival, and no sender runs far ahead of the holder.
 */
#pragma once

#include "lib/socket/socket.h"

static inline bool sends_are_paced(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->port_count; i++)
        if (shared->ports[i].signal == SIGNAL_SOCKET)
            return true;
    return false;
}

void pace_sender(const struct call *call);

/* Before sending, with no lock held; it may sleep briefly. If true, pacing_end() must follow. */
static inline bool pacing_begin(const struct call *call)
{
    bool is_paced = sends_are_paced(call->shared);

    if (is_paced)
        pace_sender(call);
    return is_paced;
}

static inline void pacing_end(struct caller *self, unsigned sent)
{
    self->paced_in_a_row = RTE_MIN(self->paced_in_a_row + sent, (unsigned)BURST);
    self->paced_at = clock_now();
}

/* How many datagrams a sender may hold back, and then send with the lock held. */
unsigned pacing_batch(const struct engine *engine, uint64_t now);
