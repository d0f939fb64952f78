/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the owner that serves a configuration, and starting a daemon if there is none. */
#pragma once

#include "lib/client/rendezvous.h"

enum find_flags {
    FIND_DAEMON = 1 << 0,  /* by its ports too, and not only by the configuration's name */
    FIND_START = 1 << 1,   /* the same, and starts one if there is none */
    FIND_AT_ONCE = 1 << 2, /* -ENOENT if it is starting or ending, -ETIMEDOUT if it is slow */
    FIND_SHARES_SOCKETS = 1 << 3, /* see struct hello */
};

/*
 * Returns a connection to an owner that has admitted this process. For PURPOSE_JOIN its welcome
 * comes next. `name` gets the instance's, unless it is NULL.
 *
 * -ENOENT: none runs. -EACCES: this user may not join it. -EEXIST: it is not what `config` asks
 * for. Any other error is that of the daemon's start.
 */
int find_owner(const struct config *config, enum purpose purpose, enum find_flags flags,
               char name[NAME_SIZE], struct problem *problem);

/* For an owner: waits while a daemon that is ending still has one of the configuration's ports. */
void find_await_vacancy(const struct config *config);
