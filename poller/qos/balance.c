/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/balance.h"

enum {
    /* A bucket without packets still weighs one, so that those are spread evenly too. */
    PACKET_WEIGHT = 64,
    TOLERANCE = 5, /* a fifth of the mean */
};

static uint64_t weight_of(const struct spread_bucket *bucket)
{
    return (uint64_t)bucket->load * PACKET_WEIGHT + 1;
}

/* Sets each member's load, and returns the mean. */
static uint64_t weigh(struct spread *spread)
{
    struct spread_member *member;
    uint64_t total = 0;

    LIST_FOREACH (member, &spread->members, link)
        member->load = 0;
    for (const struct spread_bucket *bucket = spread->buckets;
         bucket < spread->buckets + SPREAD_BUCKETS; bucket++) {
        bucket->member->load += weight_of(bucket);
        total += weight_of(bucket);
    }
    return total / spread->member_count;
}

static struct spread_member *lightest(const struct spread *spread)
{
    struct spread_member *found = LIST_FIRST(&spread->members);

    for (struct spread_member *member = found; member; member = LIST_NEXT(member, link))
        found = member->load < found->load ? member : found;
    return found;
}

static void move(struct spread_bucket *bucket, struct spread_member *to)
{
    bucket->member->load -= weight_of(bucket);
    to->load += weight_of(bucket);
    bucket->member = to;
    bucket->is_moving = true;
}

void balance_deal(struct spread *spread)
{
    struct spread_member *member;
    unsigned dealt = 0;
    unsigned served = 0;

    LIST_FOREACH (member, &spread->members, link) {
        unsigned end = ++served * SPREAD_BUCKETS / spread->member_count;

        while (dealt < end)
            spread->buckets[dealt++] = (struct spread_bucket){member, true, 0};
        member->has_lost = true;
    }
}

void balance_orphans(struct spread *spread)
{
    weigh(spread);
    for (struct spread_bucket *bucket = spread->buckets; bucket < spread->buckets + SPREAD_BUCKETS;
         bucket++)
        if (!bucket->member->channel)
            move(bucket, lightest(spread));
}

static bool is_even(const struct spread *spread, uint64_t mean)
{
    const struct spread_member *member;

    LIST_FOREACH (member, &spread->members, link)
        if (RTE_MAX(member->load, mean) - RTE_MIN(member->load, mean) > mean / TOLERANCE)
            return false;
    return true;
}

void balance_buckets(struct spread *spread, bool always)
{
    uint64_t mean = weigh(spread);

    if (!always && is_even(spread, mean))
        return;

    struct spread_member *to = lightest(spread);

    for (struct spread_bucket *bucket = spread->buckets; bucket < spread->buckets + SPREAD_BUCKETS;
         bucket++) {
        uint64_t load = bucket->member->load;
        uint64_t weight = weight_of(bucket);

        if (load > mean + weight / 2 && weight <= mean && to->load + weight < load) {
            bucket->member->has_lost = true;
            move(bucket, to);
            to = lightest(spread);
        }
    }
}
