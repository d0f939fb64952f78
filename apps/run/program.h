/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a preload can reach a program. */
#pragma once

/* Why not, or NULL if nothing is known against it. `name` is looked for as execvp() does. */
const char *program_obstacle(const char *name);
