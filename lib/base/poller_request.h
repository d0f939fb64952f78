/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking a poller process for something; see poller/base/protocol.h. A thread needs no asking. */
#pragma once

#include <stddef.h>

/* Names the lifeline of the poller process. -1: there is none. */
void requests_direct_to(int lifeline);

/* Returns 0 for POLLER_OK; -EINVAL, with the poller's text, for a refusal; else -EPIPE. */
int request_await_answer(int lifeline, char *reason, size_t size);

/* Returns once its drivers have seen their links' present state. */
void request_sync_links(void);

/* Gives it a copy of a numbered doorbell. 0 or -EMFILE. */
int request_take_doorbell(unsigned doorbell, int fd);
void request_drop_doorbell(unsigned doorbell);
