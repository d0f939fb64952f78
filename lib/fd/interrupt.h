/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_interrupt(): each interrupt ends one wait of each thread. */
#pragma once

#include "lib/fd/caller.h"

/* Once calls_instance() is NULL: waits for udpdk_interrupt() to leave it, and forgets past ones. */
void interrupts_stop(void);

/* For a thread's first call: an earlier interrupt counts only if it came just before. */
void interrupts_init_thread(struct caller *self);

bool interrupt_is_pending(const struct caller *self);
void interrupt_acknowledge(struct caller *self);
