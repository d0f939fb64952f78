/* SPDX-License-Identifier: BSD-3-Clause */
/* The slices and rules that a daemon's instance leaves to the next, in a memfd. */
#pragma once

#include <stdbool.h>

void policy_save(int file);
bool policy_is_saved(int file);

/* Replaces all slices and rules with the file's. An empty one changes nothing. */
void policy_restore(int file);
