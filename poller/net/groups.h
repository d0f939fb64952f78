/* SPDX-License-Identifier: BSD-3-Clause */
/* The changes to multicast groups that IGMP and MLD must report. All need engine_lock(). */
#pragma once

#include "poller/shm/engine.h"

/* Joins the groups on which neighbour discovery asks for the interface's addresses. */
void groups_join_for_interface(struct engine *engine, uint8_t interface);

/* Reports the change. 0, or -ENOBUFS, with no change, if the group would have too many sources. */
int groups_set_filter(struct engine *engine, struct membership *membership,
                      const struct source_filter *filter);

void groups_remove_member(struct engine *engine, struct membership *membership);
