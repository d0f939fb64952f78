/* SPDX-License-Identifier: BSD-3-Clause */
/* The datagrams of one of udpdk-pktgen's calls. sendto and recvfrom use the first payload. */
#pragma once

#include <netinet/in.h>
#include <udpdk/zero_copy.h>

enum { MAX_BATCH = 256, CACHE_LINE = 64 };

struct batch {
    struct udpdk_buffer buffers[MAX_BATCH];
    struct mmsghdr messages[MAX_BATCH];
    struct iovec parts[MAX_BATCH];
    char payloads[];
};

/* To be freed. NULL after complaining. */
struct batch *batch_create(unsigned count, size_t size, const struct sockaddr_in *peer);
