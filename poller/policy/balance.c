/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/policy/balance.h"

enum {
    /* A bucket without packets still weighs one, so that those are spread evenly too. */
    PACKET_WEIGHT = 64,
    TOLERANCE = 5, /* a fifth of the mean */
};

struct loads {
    uint64_t of[SPREAD_MEMBERS];
    uint64_t mean;
    unsigned count;
    uint8_t present[SPREAD_MEMBERS];
};

static uint64_t weight_of(const struct spread_bucket *bucket)
{
    return (uint64_t)bucket->load * PACKET_WEIGHT + 1;
}

unsigned balance_member_count(const struct spread *spread)
{
    unsigned count = 0;

    for (unsigned i = 0; i < SPREAD_MEMBERS; i++)
        count += spread->members[i].channel != NULL;
    return count;
}

static struct loads weigh(const struct spread *spread)
{
    struct loads loads = {0};

    for (unsigned i = 0; i < SPREAD_MEMBERS; i++)
        if (spread->members[i].channel)
            loads.present[loads.count++] = (uint8_t)i;
    for (const struct spread_bucket *bucket = spread->buckets;
         bucket < spread->buckets + SPREAD_BUCKETS; bucket++) {
        loads.of[bucket->member] += weight_of(bucket);
        loads.mean += weight_of(bucket);
    }
    loads.mean /= RTE_MAX(loads.count, 1U);
    return loads;
}

static uint8_t lightest(const struct loads *loads)
{
    uint8_t found = loads->present[0];

    for (unsigned i = 1; i < loads->count; i++)
        found = loads->of[loads->present[i]] < loads->of[found] ? loads->present[i] : found;
    return found;
}

static void move(struct loads *loads, struct spread_bucket *bucket, uint8_t to)
{
    loads->of[bucket->member] -= weight_of(bucket);
    loads->of[to] += weight_of(bucket);
    bucket->member = to;
    bucket->is_moving = true;
}

uint64_t balance_deal(struct spread *spread)
{
    struct loads loads = weigh(spread);
    uint64_t members = 0;

    for (unsigned i = 0; loads.count > 0 && i < SPREAD_BUCKETS; i++) {
        spread->buckets[i] =
            (struct spread_bucket){loads.present[i * loads.count / SPREAD_BUCKETS], true, 0};
        members |= UINT64_C(1) << spread->buckets[i].member;
    }
    return members;
}

void balance_orphans(struct spread *spread)
{
    struct loads loads = weigh(spread);

    for (struct spread_bucket *bucket = spread->buckets; bucket < spread->buckets + SPREAD_BUCKETS;
         bucket++)
        if (!spread->members[bucket->member].channel)
            move(&loads, bucket, lightest(&loads));
}

static bool is_even(const struct loads *loads)
{
    for (unsigned i = 0; i < loads->count; i++) {
        uint64_t load = loads->of[loads->present[i]];

        if (RTE_MAX(load, loads->mean) - RTE_MIN(load, loads->mean) > loads->mean / TOLERANCE)
            return false;
    }
    return true;
}

uint64_t balance_buckets(struct spread *spread, bool always)
{
    struct loads loads = weigh(spread);
    uint64_t losers = 0;

    if (!always && is_even(&loads))
        return 0;
    for (struct spread_bucket *bucket = spread->buckets; bucket < spread->buckets + SPREAD_BUCKETS;
         bucket++) {
        uint64_t load = loads.of[bucket->member];
        uint64_t weight = weight_of(bucket);

        if (load <= loads.mean + weight / 2 || weight >= loads.mean)
            continue;

        uint8_t to = lightest(&loads);

        if (loads.of[to] + weight < load) {
            losers |= UINT64_C(1) << bucket->member;
            move(&loads, bucket, to);
        }
    }
    return losers;
}
