/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "poller/base/netlink.h"

/* Whether it is one of the distributions' defaults, which delay nothing while the device has room.
 */
bool qdisc_only_queues(const struct attributes *qdisc);
