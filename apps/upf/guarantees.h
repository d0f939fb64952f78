/* SPDX-License-Identifier: BSD-3-Clause */
/* Guaranteed bit rates: each QER that has one gets a slice, with a rule for each of its tunnels. */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/session.h"
#include "apps/upf/settings.h"

/* As `guarantee` of struct n4_io. After a fault, the old guarantees hold. */
void guarantees_change(const struct settings *settings, const struct session *old,
                       const struct session *new, struct pfcp_ie request);
