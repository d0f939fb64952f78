/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Follows who uses the instance. It keeps apart those who may not share memory, and ends a daemon
 * that nobody needs. For the thread that serves the clients, which are known by their connections.
 */
#pragma once

#include "lib/client/rendezvous.h"
#include "lib/owner/service.h"

/* For admission.c. Call occupancy_close() whatever the result. */
int occupancy_open(const struct config *config, const struct service *service,
                   struct problem *problem);
void occupancy_close(void);

/* Takes over the processes that an earlier instance of the daemon had. */
void occupancy_begin(void);

/* When the descriptor is readable, call the second. */
int occupancy_event_fd(void);
void occupancy_update(void);

/* Whether it has asked the daemon to end or to restart. */
bool occupancy_is_closing(void);

/* 0; -EACCES or -EUSERS with a problem; or -EAGAIN if it must come again after a restart. */
int occupancy_enter(int connection, const struct hello *hello, bool is_by_name, bool has_pass,
                    struct problem *problem);

/* A child of fork() is of its parent's program. 0 or -EUSERS. */
int occupancy_inherit(int parent, int child);

/*
 * The client may have changed its user, or be a new process. `proof` is one end of a socket pair
 * that it has just made. After -EACCES it must leave.
 */
int occupancy_review(int connection, int proof, pid_t *pid);

/*
 * Returns, once, the connection of each client that has been told to leave, or of whose program a
 * process has been refused; else -1. Such a process reads only the kernel's side of shared sockets.
 */
int occupancy_take_split(void);

/* Before the connection is closed. */
void occupancy_depart(int connection);
