/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parent's side of [dpdk] http. It only listens: udpdk-http, which has no privileges, accepts
 * and parses. That process is started whenever a connection waits and there is none.
 */
#pragma once

#include "lib/config/config.h"

#include <poll.h>

/* Without that key, this and all below do nothing. */
int http_open(const struct config *config, struct problem *problem);

/* When the descriptor is ready, call the second. */
struct pollfd http_fd(void);
void http_handle_event(void);

/* The instance that runs now. Nothing is asked of a socket in `folder` that is not `pid`'s. */
void http_set_instance(pid_t pid, const char folder[FOLDER_SIZE]);

/* Ends udpdk-http and forgets the instance. Connections wait until the second. */
void http_suspend(void);
void http_resume(void);

/* In the child. */
void http_disown(void);
