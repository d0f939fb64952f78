/* SPDX-License-Identifier: BSD-3-Clause */
/* fork(): the child becomes a client of the instance, and shares its parent's sockets. */
#pragma once

#include "lib/control/instance.h"

/* The three halves of pthread_atfork(). */
void fork_prepare(const struct instance *started);
void fork_finish_in_parent(void);

enum fork_outcome {
    FORK_IDLE, /* no instance was running */
    FORK_JOINED,
    FORK_DISOWNED, /* the child has no instance, and can have none */
};

enum fork_outcome fork_finish_in_child(const struct instance *started);
