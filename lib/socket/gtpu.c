/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/gtpu.h"

#include "lib/fd/call.h"

int udpdk_gtpu_read(const void *data, size_t length, struct udpdk_gtpu *header)
{
    size_t size =
        gtpu_read_fixed(data, length, length, header) ? gtpu_read_rest(data, length, header) : 0;

    return (int)public_result(size ? (ssize_t)size : -EBADMSG);
}

int udpdk_gtpu_size(const struct udpdk_gtpu *header)
{
    size_t size = gtpu_size(header);

    return (int)public_result(size ? (ssize_t)size : -EINVAL);
}

int udpdk_gtpu_write(void *data, size_t room, const struct udpdk_gtpu *header)
{
    size_t size = gtpu_size(header);

    if (size == 0 || size > room)
        return (int)public_result(size ? -ENOSPC : -EINVAL);
    gtpu_write(data, header);
    return (int)size;
}
