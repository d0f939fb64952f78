/* SPDX-License-Identifier: BSD-3-Clause */
/* Requests to a poller process; see poller/base/protocol.h. With a poller thread they do nothing.
 */
#pragma once

#include <stddef.h>

/* Names the lifeline of the poller process. -1: there is none. */
void poller_request_set_lifeline(int lifeline);

/* Returns 0 for POLLER_OK; -EINVAL, with the poller's text, for a refusal; else -EPIPE. */
int poller_await_reply(int lifeline, char *reason, size_t size);

/* Returns once its drivers have seen their links' present state. */
void poller_sync_links(void);

/* Gives it a copy of a numbered doorbell. 0 or -EMFILE. */
int poller_add_doorbell(unsigned doorbell, int fd);
void poller_remove_doorbell(unsigned doorbell);
