/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "lib/host/host.h"

/* Its own, or on a shared interface the kernel's. Returns how many. */
unsigned interface_addresses(const struct interface *interface,
                             struct ip_prefix addresses[MAX_HOST_ADDRESSES]);
