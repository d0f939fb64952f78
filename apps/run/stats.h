/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-run --stats, for which it must stay as the program's parent. */
#pragma once

#include <stdbool.h>

enum { EXIT_CANNOT_START = 125 };

/* Returns only in the child. The parent passes signals on, prints the counts, and ends as it did.
 */
void stats_fork(bool as_json);
