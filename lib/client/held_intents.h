/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's copy of the intents that it holds, so that it can give them to the next instance. */
#pragma once

#include "poller/base/log.h"

#include <stddef.h>

/* Asks the owner, and keeps the copy in step. Returns as udpdk_intent_hold(), or minus errno. */
int held_intents_change(const void *bytes, size_t size, struct problem *problem);

/* No call may be in progress during these. */
void held_intents_replay(void);
void held_intents_forget(void);
