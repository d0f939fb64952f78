/* SPDX-License-Identifier: BSD-3-Clause */
/* The socket of [dpdk] http, for the daemon and the doctor. */
#pragma once

#include "lib/config/config.h"

/* Returns it, or a negative errno. */
int http_listen(const struct http_address *at, struct problem *problem);
