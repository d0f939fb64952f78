/* SPDX-License-Identifier: BSD-3-Clause */
/* Checking the vectors and the struct msghdr that the application passes. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <rte_branch_prediction.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* The parts' total length, or a negative errno. */
static inline ssize_t parts_length(const struct iovec *parts, size_t count)
{
    size_t length = 0;

    if (unlikely(count > UIO_MAXIOV))
        return -EMSGSIZE;
    if (unlikely(!parts && count > 0))
        return -EFAULT;
    if (likely(count == 1 && parts->iov_len < INT_MAX))
        return (ssize_t)parts->iov_len;
    for (size_t i = 0; i < count; i++) {
        if (unlikely(parts[i].iov_len > SSIZE_MAX))
            return -EINVAL;
        length += parts[i].iov_len < INT_MAX ? parts[i].iov_len : INT_MAX;
    }
    return (ssize_t)length;
}

/* The same for readv() and writev(). */
static inline ssize_t vector_length(const struct iovec *parts, int count)
{
    return count < 0 || count > UIO_MAXIOV ? -EINVAL : parts_length(parts, (size_t)count);
}

/* The same for a whole message. */
static inline ssize_t message_length(const struct msghdr *message)
{
    if (unlikely(!message))
        return -EFAULT;
    if (unlikely(message->msg_name && (int)message->msg_namelen < 0))
        return -EINVAL;
    return parts_length(message->msg_iov, message->msg_iovlen);
}
