/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_interrupt(): each interrupt ends one wait of each thread. */
#pragma once

#include "lib/fd/caller.h"

struct shared;

/* The instance whose sleepers are to be woken. NULL also forgets past interrupts. */
void interrupts_direct_to(struct shared *shared);

/* In the child of a fork. */
void interrupts_disown(void);

/* For a thread's first call: an earlier interrupt counts only if it came just before. */
void interrupts_init_thread(struct caller *self);

bool interrupt_is_pending(const struct caller *self);
void interrupt_acknowledge(struct caller *self);
