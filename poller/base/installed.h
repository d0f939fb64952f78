/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Finds one of udpdk's programs or modules, from where this code is installed or built. */
bool find_installed(const char *name, char path[PATH_MAX]);
