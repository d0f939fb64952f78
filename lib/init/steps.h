/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files that start an instance have in common. */
#pragma once

#include "lib/init/instance.h"

/* The one that is being started, or runs. */
extern struct instance *instance;

/*
 * A start goes down a table of these, and a stop goes back up from the last step that was begun. So
 * `stop` must cope with a `start` that has failed. `disown` runs in the child of a fork.
 */
struct step_ops {
    enum start_depth depth;
    int (*start)(struct problem *problem); /* NULL at the table's end */
    void (*stop)(void);
    void (*disown)(void);
};

extern const struct step_ops owner_steps[];
extern const struct step_ops alone_steps[];

/* role.c */
int choose_role(struct problem *problem);

/* Both an owner and a client have these steps. */
int attach_host(struct problem *problem);
int open_for_calls(struct problem *problem);
void close_for_calls(void);
