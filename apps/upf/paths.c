/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/paths.h"

#include <stdlib.h>

enum { TRIES = 3, RETRY_MS = 3000 };

struct path *paths_find(const struct index *paths, struct ip_addr peer)
{
    struct path *path = index_find(paths, ip_addr_hash(peer));

    return path && ip_addr_equal(path->peer, peer) ? path : NULL;
}

void paths_add_tunnel(struct index *paths, struct ip_addr peer, unsigned association)
{
    if (!index_find(paths, ip_addr_hash(peer)) && index_reserve(paths, 1)) {
        struct path *fresh = malloc(sizeof(*fresh));

        if (fresh)
            *fresh = (struct path){.peer = peer};
        index_set(paths, ip_addr_hash(peer), fresh);
    }

    struct path *path = paths_find(paths, peer);

    if (path) {
        path->tunnels++;
        path->associations |= 1U << association;
    }
}

void paths_remove_tunnel(struct index *paths, struct ip_addr peer)
{
    struct path *path = paths_find(paths, peer);

    if (path && --path->tunnels == 0) {
        index_set(paths, ip_addr_hash(peer), NULL);
        free(path);
    }
}

unsigned path_step(struct path *path, uint64_t now, uint64_t interval)
{
    uint64_t retry = interval < RETRY_MS ? interval : RETRY_MS;
    unsigned unanswered = path->unanswered;
    bool was_down = path->is_down;

    if (!path->echo_at)
        path->echo_at = now;

    bool is_time = now - path->echo_at >= (unanswered > 0 && !was_down ? retry : interval);

    path->is_down = unanswered > 0 && (was_down || (is_time && unanswered >= TRIES));
    if (is_time) {
        path->echo_at = now;
        path->unanswered++;
    }
    return (is_time ? PATH_NEEDS_ECHO : 0) | (path->is_down != was_down ? PATH_HAS_CHANGED : 0);
}
