/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of the host's policy beside the firewall. Those that return an int: 0 or -errno. */
#pragma once

#include "lib/monitor/scope.h"

#include <sys/types.h>

int ipsec_apply(struct scope *scope);

/* The interface's qdiscs and their filters. */
int traffic_control_apply(struct scope *scope);

/* Whether rp_filter is on for the interface; or a negative errno. */
int reverse_path_is_filtered(const struct scope *scope);

/*
 * Records the peers whose datagrams the kernel refuses for their source. With `needs_routes`, it
 * also finds the scope's `not_routed_here`, and applies rp_filter.
 */
int reverse_path_apply(struct scope *scope, bool needs_routes);

/*
 * BPF programs, whose attachment nobody announces. Positive if there are some. -ENOMEDIUM: the
 * cgroup is not mounted.
 */
int programs_on_cgroup(int folder);
int programs_on_lookup(void);
int programs_on_interface(unsigned index);
