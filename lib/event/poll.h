/* SPDX-License-Identifier: BSD-3-Clause */
/* What poll() and select() share: waiting for a list of descriptors. */
#pragma once

#include "lib/fd/wait.h"

struct list_wait {
    struct wait wait;
    struct pollfd *fds;
    nfds_t count;
    /* If set, it fills `room` with the entries and sets `fds`, each time before they are polled: a
     * signal handler may have used that room. */
    void (*fill)(struct list_wait *list, struct pollfd *room);
    short always;  /* the events that are reported unasked */
    bool has_sets; /* see list_include() */
    bool has_sockets;
};

/* Before the call begins, for each descriptor: records whose it is. 0 or a negative errno. */
int list_include(struct list_wait *list, int fd);

/* Sets every `revents`, waiting if need be. Returns how many are not zero, or a negative errno. */
int list_wait(struct call *call, struct list_wait *list, int64_t timeout_ns, const sigset_t *mask);
