/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests to a poller process; see poller/base/protocol.h. With a poller thread they do nothing.
 */
#pragma once

#include <stddef.h>

/* Gives a new poller process all descriptors, and lets it poll. -EINVAL, with a `reason`. */
int poller_request_begin(int lifeline, unsigned port_count, char *reason, size_t size);
void poller_request_end(void);

/* In the child of a fork. */
void poller_request_disown(void);

/* Returns 0 for POLLER_OK; -EINVAL, with the poller's text, for a refusal; else -EPIPE. */
int poller_await_reply(int lifeline, char *reason, size_t size);

/*
 * For a port that the engines keep off. Returns once the poller has its present files, and has seen
 * its link. `connection` is to its peer, or -1; it must stay open until the next call.
 */
void poller_sync_port(unsigned port, int connection);
void poller_forget_connections(void);

/* Enters a numbered doorbell, here and in the poller. 0 or -EMFILE. */
int poller_add_doorbell(unsigned doorbell, int fd);

/* Undoes that, and returns the descriptor. */
int poller_remove_doorbell(unsigned doorbell);
