/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's list of sockets that have been left to the kernel, for udpdk-ctl. */
#pragma once

#include "lib/socket/socket.h"

struct released {
    struct socket_owner owner;
    const char *reason;
    struct endpoint local;
    struct endpoint remote;
    ino_t inode;
};

/* `fd` is the kernel socket, which is not kept open. */
void released_add(int fd, struct socket_owner owner, const char *reason);

/* Visits those that some process still has open. */
void released_visit(void (*visit)(const struct released *released, void *context), void *context);

void released_clear(void);
