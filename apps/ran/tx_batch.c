/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/tx_batch.h"

#include <errno.h>

void tx_batch_flush(struct tx_batch *batch)
{
    for (unsigned done = 0; done < batch->count;) {
        int sent = udpdk_buffers_send(batch->fd, batch->buffers + done, batch->count - done, 0);

        if (sent < 0) {
            unsigned lost = errno == EAGAIN ? batch->count - done : 1;

            udpdk_buffers_return(batch->buffers + done, lost);
            batch->unsent += lost;
            sent = (int)lost;
        }
        done += (unsigned)sent;
    }
    batch->count = 0;
}
