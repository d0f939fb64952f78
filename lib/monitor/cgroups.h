/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The cgroups of version 2 in which the members' sockets may lie. A socket stays in the one that it
 * was made in, so a member's first counts as well as its present one.
 */
#pragma once

#include <sys/types.h>

/* The owner has the number 0, and clients have theirs. A `pid` of zero ends it. */
void cgroups_follow(unsigned number, pid_t pid);

/* Not zero if one has a BPF program that UDP passes, or a negative errno if that is not known. */
int cgroups_count_programs(void);
