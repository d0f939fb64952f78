/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The owner's listeners, and its answer to a hello. The last two calls are for the thread that
 * serves the clients.
 */
#pragma once

#include "lib/config/config.h"
#include "lib/owner/service.h"

/* Listens, but answers nobody yet. `service` is NULL in an application. */
int admission_open(const struct config *config, const struct runtime *runtime,
                   const struct service *service, const char *build, struct problem *problem);

/* Also after a failed admission_open(), and in the child of a fork. */
void admission_close(void);

/* Once the owner has given up its privileges. Returns a descriptor that is readable for work. */
int admission_begin(void);

/*
 * Does that work. Returns a connection that has been admitted and waits for its welcome, or -1. If
 * a daemon's instance `has_failed`, those who ask wait for the next.
 */
int admission_next(bool has_failed);
