/* SPDX-License-Identifier: BSD-3-Clause */
/* Ending cleanly on Ctrl-C. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Set by SIGINT and SIGTERM. */
extern _Atomic bool interrupted;

/* A kernel socket that the two signals shut down for reading, or -1. */
extern _Atomic int interrupted_socket;

/* Installs the handler for the two signals, which also ends udpdk's blocked calls. */
void catch_interrupts(void);

/* Whether a failed call only timed out or was interrupted. If not, complains of it. */
bool failure_is_harmless(const char *action);
