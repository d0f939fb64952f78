/* SPDX-License-Identifier: BSD-3-Clause */
/* Running udpdk-poller, udpdk-monitor, udpdk-daemon and udpdk-http. */
#pragma once

#include "lib/base/arguments.h"

#include <sys/types.h>

/*
 * Starts it with `arguments`, and with `fds` as the descriptors after the lifeline (see
 * poller/base/protocol.h). Returns our end of the lifeline, or a negative errno.
 */
int spawn_poller(const struct arguments *arguments, const int *fds, int fd_count, bool silent,
                 pid_t *pid);

/* Returns our end of its socket, or a negative errno. It is no child of this process. */
int spawn_monitor(void);

/* The same, in a session of its own. It gets our environment without LD_PRELOAD, and `variable`. */
int spawn_daemon(char *const argv[], char *variable, bool silent);

/* Returns our end of its socket, or a negative errno (see lib/daemon/http_protocol.h). */
int spawn_http(int listener);

/* After these two, the lifeline is hung up. The second gives it a second to end by itself. */
void kill_poller(pid_t pid, int lifeline);
void await_poller_end(pid_t pid, int lifeline);

/* The same, and it also reaps the process and closes the lifeline. */
void reap_poller(pid_t pid, int *lifeline);
