/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Adopted sockets after a fork(). The child cannot use udpdk, but it has their kernel sockets. At
 * its first use of one it claims the socket, and the parent leaves that to the kernel for both. A
 * child that only closes them, itself or by exec, costs the parent nothing.
 */
#pragma once

#include "lib/fd/descriptor.h"

struct socket;

/* For the thread that serves claims: at its start, each timer period, and at its end. */
void forks_begin_serving(void);
void forks_serve(void);
void forks_end_serving(void);

/* In the child: claims the socket. The second, struct object's `inherit`, also waits for the
 * parent. */
void forks_claim(struct socket *socket);
void forks_inherit_socket(struct object *object);

/* In the child, at once: lets go of the hidden kernel sockets. */
void forks_disown(void);

/* In the child: tells the user, unless that has been done for this instance. */
void forks_warn(void);
