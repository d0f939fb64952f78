/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the kernel's side of the xdp: and packet: ports' interfaces, in the owner. */
#pragma once

#include "lib/host/view.h"

struct device;

struct links {
    const struct device *devices[MAX_PORTS]; /* NULL unless it is such a port */
    const struct interface_table *interfaces;
    struct link_view view;
};

/* Returns how many such ports there are. */
unsigned links_init(struct links *links, const struct shared *shared, const struct device *devices);

/* Reads the interfaces' addresses from the kernel. Keeps the old ones if that fails. */
void links_read(struct links *links);

/* Updates the engines and the XDP programs. Needs engine_lock(). */
void links_apply(const struct links *links, struct shared *shared);
