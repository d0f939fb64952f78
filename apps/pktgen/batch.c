/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/pktgen/batch.h"

#include "apps/common/cli.h"

#include <stdlib.h>

struct batch *batch_create(unsigned count, size_t size, const struct sockaddr_in *peer)
{
    /*
     * At a power of two apart, the payloads would compete for the same lines of the cache. The gap
     * also takes the stamp of a payload that is too short for one.
     */
    size_t stride = size + CACHE_LINE;
    struct batch *batch = calloc(1, sizeof(*batch) + count * stride);

    for (unsigned i = 0; batch && i < count; i++) {
        batch->parts[i] = (struct iovec){batch->payloads + i * stride, size};
        batch->messages[i].msg_hdr = (struct msghdr){.msg_name = (void *)peer,
                                                     .msg_namelen = peer ? sizeof(*peer) : 0,
                                                     .msg_iov = &batch->parts[i],
                                                     .msg_iovlen = 1};
    }
    if (!batch)
        complain("out of memory");
    return batch;
}
