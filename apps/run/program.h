/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a preload can reach a program. */
#pragma once

/* Why the program cannot be preloaded, or NULL. `name` is looked up as execvp() does. */
const char *program_obstacle(const char *name);
