/* SPDX-License-Identifier: BSD-3-Clause */
/* Which member of a spread has which bucket. These mark the buckets that they move, and the members
 * that lose any. */
#pragma once

#include "poller/qos/indir.h"

/* Deals all buckets out in turn. Any member may have had them. */
void balance_deal(struct indir *indir);

/* Gives the buckets of a member that has gone to those with the least load. */
void balance_orphans(struct indir *indir);

/*
 * Moves buckets from members with more than the mean load, if `always` or if some member is far
 * from it. One that is itself above the mean stays, and loses its neighbours.
 */
void balance_buckets(struct indir *indir, bool always);
