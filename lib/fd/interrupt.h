/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_interrupt(): each thread hears of each interrupt once. */
#pragma once

#include "lib/fd/caller.h"

struct shared;

/* Names the instance whose sleepers are to be woken. NULL ends that, and forgets past interrupts.
 */
void interrupts_direct_to(struct shared *shared);

/* In the child of a fork. */
void interrupts_disown(void);

/* For a thread's first call: of earlier interrupts, only one that just missed it counts. */
void interrupts_welcome(struct caller *self);

bool interrupt_is_pending(const struct caller *self);
void interrupt_acknowledge(struct caller *self);
