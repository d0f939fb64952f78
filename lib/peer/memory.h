/* SPDX-License-Identifier: BSD-3-Clause */
/* The memory of a ring: a sealed memfd, which the receiver makes and the sender checks. */
#pragma once

#include "lib/peer/ring.h"

/* Returns its descriptor, or a negative errno. */
int peer_memory_create(struct peer_cursor *reader, uint32_t limit);

/* -EINVAL unless no access to it can fault, whatever the other side does. */
int peer_memory_attach(struct peer_cursor *writer, int fd, uint32_t limit);

/* Does nothing if the cursor has no ring. */
void peer_memory_release(struct peer_cursor *cursor);
