/* SPDX-License-Identifier: BSD-3-Clause */
/* Those who hear from a daemon: systemd, or the client that has started it. */
#pragma once

#include "lib/client/rendezvous.h"

#include <poll.h>

/* One of sd_notify(3)'s states, if $NOTIFY_SOCKET is set. */
void systemd_notify(const char *state);

/*
 * Makes standard error a pipe. Its lines go to the starter's standard error while that process
 * lives, so that a reader of it sees its end when the starter ends. Later ones go to syslog.
 */
int starter_open(void);

/* Tells it how the start has gone. False if it has not waited for that. */
bool starter_report(const struct daemon_report *report);

/* When one of the descriptors is ready, and before the exit, call the second. */
enum { STARTER_FDS = 2 };
void starter_fds(struct pollfd fds[STARTER_FDS]);
void starter_relay_log(void);

/* In the child. */
void starter_disown(void);
