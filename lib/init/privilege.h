/* SPDX-License-Identifier: BSD-3-Clause */
/* A daemon gives up its privileges before any client can write to its memory. */
#pragma once

#include "lib/owner/service.h"
#include "poller/base/log.h"
#include "poller/base/runtime.h"

/* Before the process has a second thread. */
void privilege_prepare(void);

/* In every thread, for good: all capabilities, and root's ids for the service's. */
int privilege_drop(const struct service *service, const struct runtime *runtime,
                   struct problem *problem);
