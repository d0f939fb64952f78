/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/balance.h"

enum {
    /* A bucket without packets still weighs one, so that idle buckets are divided evenly too. */
    PACKET_WEIGHT = 64,
    TOLERANCE = 5, /* a fifth of the mean */
};

static uint64_t weight_of(const struct indir_bucket *bucket)
{
    return (uint64_t)bucket->load * PACKET_WEIGHT + 1;
}

/* Sets each member's load, and returns the mean. */
static uint64_t compute_loads(struct indir *indir)
{
    struct indir_member *member;
    uint64_t total = 0;

    LIST_FOREACH (member, &indir->members, link)
        member->load = 0;
    for (const struct indir_bucket *bucket = indir->buckets;
         bucket < indir->buckets + INDIR_BUCKETS; bucket++) {
        bucket->member->load += weight_of(bucket);
        total += weight_of(bucket);
    }
    return total / indir->member_count;
}

static struct indir_member *lightest(const struct indir *indir)
{
    struct indir_member *found = LIST_FIRST(&indir->members);

    for (struct indir_member *member = found; member; member = LIST_NEXT(member, link))
        found = member->load < found->load ? member : found;
    return found;
}

static void move(struct indir_bucket *bucket, struct indir_member *to)
{
    bucket->member->load -= weight_of(bucket);
    to->load += weight_of(bucket);
    bucket->member = to;
    bucket->is_moving = true;
}

void balance_assign_all(struct indir *indir)
{
    struct indir_member *member;
    unsigned assigned = 0;
    unsigned served = 0;

    LIST_FOREACH (member, &indir->members, link) {
        unsigned end = ++served * INDIR_BUCKETS / indir->member_count;

        while (assigned < end)
            indir->buckets[assigned++] = (struct indir_bucket){member, true, 0};
        member->needs_fence = true;
    }
}

void balance_orphans(struct indir *indir)
{
    compute_loads(indir);
    for (struct indir_bucket *bucket = indir->buckets; bucket < indir->buckets + INDIR_BUCKETS;
         bucket++)
        if (!bucket->member->sock)
            move(bucket, lightest(indir));
}

static bool is_even(const struct indir *indir, uint64_t mean)
{
    const struct indir_member *member;

    LIST_FOREACH (member, &indir->members, link)
        if (RTE_MAX(member->load, mean) - RTE_MIN(member->load, mean) > mean / TOLERANCE)
            return false;
    return true;
}

void balance_buckets(struct indir *indir, bool always)
{
    uint64_t mean = compute_loads(indir);

    if (!always && is_even(indir, mean))
        return;

    struct indir_member *to = lightest(indir);

    for (struct indir_bucket *bucket = indir->buckets; bucket < indir->buckets + INDIR_BUCKETS;
         bucket++) {
        uint64_t load = bucket->member->load;
        uint64_t weight = weight_of(bucket);

        if (load > mean + weight / 2 && weight <= mean && to->load + weight < load) {
            bucket->member->needs_fence = true;
            move(bucket, to);
            to = lightest(indir);
        }
    }
}
