/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-pktgen's messages for sendmmsg and recvmmsg. sendto and recvfrom use the first payload. */
#pragma once

#include <netinet/in.h>

enum { MAX_BATCH = 256, CACHE_LINE = 64 };

struct batch {
    struct mmsghdr messages[MAX_BATCH];
    struct iovec parts[MAX_BATCH];
    char payloads[];
};

/* To be freed. NULL after complaining. */
struct batch *batch_create(unsigned count, size_t size, const struct sockaddr_in *peer);
