/* SPDX-License-Identifier: BSD-3-Clause */
/* The hosts that tunnels lead to, and whether they answer echo requests (TS 29.281, clause 7.2). */
#pragma once

#include "apps/common/ip.h"
#include "apps/upf/index.h"

#include <stdatomic.h>

struct path {
    struct ip_addr peer;
    size_t tunnels;
    uint32_t associations; /* a bit for each that has used it */
    uint64_t echo_at;      /* zero until it is first looked at */
    _Atomic unsigned unanswered;
    bool is_down;
};

/* If memory is short, the path goes unsupervised. */
void paths_add_tunnel(struct index *paths, struct ip_addr peer, unsigned association);
void paths_remove_tunnel(struct index *paths, struct ip_addr peer);

/* NULL if there is none. */
struct path *paths_find(const struct index *paths, struct ip_addr peer);

enum { PATH_NEEDS_ECHO = 1, PATH_HAS_CHANGED = 2 };

/* Returns which of those hold now. The change is that of `is_down`. */
unsigned path_step(struct path *path, uint64_t now, uint64_t interval);
