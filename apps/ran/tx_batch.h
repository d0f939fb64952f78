/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "apps/common/user_plane.h"

/* A batch of zero-copy buffers to be sent on one socket. */
struct tx_batch {
    int fd;
    unsigned count;
    uint64_t unsent; /* so far: for want of room or a route, or for their size */
    struct udpdk_buffer buffers[BURST];
};

/* Sends the batch without waiting. Buffers that cannot be sent are freed and counted. */
void tx_batch_flush(struct tx_batch *batch);

/* Takes the buffer over. Returns its entry in the batch, which may still be changed. */
static inline struct udpdk_buffer *tx_batch_add(struct tx_batch *batch,
                                                const struct udpdk_buffer *buffer)
{
    if (batch->count == BURST)
        tx_batch_flush(batch);
    batch->buffers[batch->count] = *buffer;
    return &batch->buffers[batch->count++];
}
