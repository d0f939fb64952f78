/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A third process in the group of udpdk-run and its program. It can tell a signal for the group
 * from one for udpdk-run, and wakes udpdk-run, which stops with the program, when that goes on.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct witness {
    pid_t pid;
    int line;
};

/* With all signals blocked. False, with errno set, if it cannot. */
bool witness_start(struct witness *witness, pid_t program);

/* Whether it has got this signal too. Ask about each, so that it keeps none. */
bool witness_has_seen(const struct witness *witness, const siginfo_t *info);

void witness_stop(const struct witness *witness);
