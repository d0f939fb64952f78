/* SPDX-License-Identifier: BSD-3-Clause */
/* Values for the control socket's replies. */
#pragma once

#include "wire/address.h"

#include <jansson.h>

/* JSON must be UTF-8, and a path need not be: then all but ASCII becomes '?'. */
json_t *json_text(const char *text);

json_t *json_address(const struct ip_address *address);
json_t *json_mac(const struct mac_address *mac);

void json_set_count(json_t *object, const char *key, uint64_t count);
