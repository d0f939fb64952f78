/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding a running instance, and asking it something. */
#pragma once

#include <jansson.h>

/* `name` may be NULL if only one instance runs. Returns the answer, or NULL after complaining. */
json_t *ctl_ask(const char *name, const char *request);
