/* SPDX-License-Identifier: BSD-3-Clause */
/* Speaking IGMP and MLD: telling routers and switches which groups we are in. */
#pragma once

#include "poller/shm/engine.h"

/* Gives the group a new filter, and reports the difference. */
void reports_change(struct engine *engine, struct group *group, const struct source_filter *filter);

/* Consumes a query whose checksum is right. */
void reports_take_query(struct engine *engine, struct rte_mbuf *mbuf);

/* Reports every group of the interface as if it had just been joined. */
void reports_announce(struct engine *engine, uint8_t interface);

void reports_run_timers(struct engine *engine);
