/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-run --stats, for which it must stay as the program's parent. */
#pragma once

#include <stdbool.h>

enum { EXIT_CANNOT_START = 125 };

/*
 * Returns only in the child. The parent passes signals on, prints the counts once the program
 * `name` and what it has put in the background have ended, and ends as the program did.
 */
void stats_fork(const char *name, bool as_json);
