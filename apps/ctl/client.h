/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding instances, and asking them. lib/control/request.h has the protocol. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The names of the running instances, as an array. */
json_t *ctl_instances(void);

/* A connection to the instance of that name, or to the only one. -1 after complaining. */
int ctl_connect(const char *name);

/*
 * Sends a request, and reads no further than its answer. `arguments` may be NULL. Returns NULL,
 * after complaining, if there is no answer or it is a refusal.
 */
json_t *ctl_exchange(int connection, const char *verb, const json_t *arguments);

/* NULL, in silence, if none comes within the connection's timeout. */
json_t *ctl_read_answer(int connection);

/* Sends a change's text after the request was answered. NULL after complaining. */
json_t *ctl_send_text(int connection, const char *text, size_t size);

/* ctl_connect() and ctl_exchange(). */
json_t *ctl_ask(const char *name, const char *verb);
