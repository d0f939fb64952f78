/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Assigns the buckets of an indirection table to its members. These set `is_moving` in each bucket
 * that they move, and `needs_fence` in each member that loses one.
 */
#pragma once

#include "poller/qos/indir.h"

/* Divides all buckets evenly. Any member may have had their flows before. */
void balance_assign_all(struct indir *indir);

/* Moves a removed member's buckets to the members with the least load. */
void balance_orphans(struct indir *indir);

/*
 * Moves buckets away from members with more than the mean load, if `always` or if some member is
 * far from the mean. A bucket that alone exceeds the mean stays, and its member loses the others.
 */
void balance_buckets(struct indir *indir, bool always);
