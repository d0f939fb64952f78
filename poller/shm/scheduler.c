/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/scheduler.h"

#include "poller/base/clock.h"

enum { COST_BITS = 16 };

uint64_t pace_cost(uint64_t bits_per_second)
{
    uint64_t ticks = ticks_from_ms(1000) * CHAR_BIT << COST_BITS;

    return bits_per_second ? RTE_MAX(ticks / bits_per_second, UINT64_C(1)) : 0;
}

void pace_charge(struct pace *pace, uint32_t bytes, uint64_t now)
{
    uint64_t earliest = now - ticks_from_us(PACE_BURST_US);
    uint64_t ticks = (pace->cost * bytes + (1U << (COST_BITS - 1))) >> COST_BITS;
    uint64_t due_at = load_relaxed(&pace->due_at);

    while (pace->cost &&
           !atomic_compare_exchange_weak(&pace->due_at, &due_at, RTE_MAX(due_at, earliest) + ticks))
        continue;
}

void scheduler_add(struct scheduler *scheduler, struct rte_mbuf *mbuf)
{
    const struct tag *tag = tag_of(mbuf);
    struct packet_list *lane = &scheduler->lanes[tag->slice][tag->lane];
    struct share *share = &scheduler->shares[tag->slice];

    packet_list_insert(lane, lane->tail, mbuf);
    share->lanes |= 1U << tag->lane;
    share->buffers += mbuf->nb_segs;
    scheduler->waiting |= UINT64_C(1) << tag->slice;
    scheduler->buffers += mbuf->nb_segs;
}

static struct rte_mbuf *take(struct scheduler *scheduler, unsigned slice, unsigned lane)
{
    struct share *share = &scheduler->shares[slice];
    struct rte_mbuf *mbuf = packet_list_pop(&scheduler->lanes[slice][lane]);

    if (scheduler->lanes[slice][lane].count == 0)
        share->lanes &= ~(1U << lane);
    if (share->lanes == 0)
        scheduler->waiting &= ~(UINT64_C(1) << slice);
    share->buffers -= mbuf->nb_segs;
    scheduler->buffers -= mbuf->nb_segs;
    return mbuf;
}

/*
 * A slice's lead in bytes over its priority. More than a packet only if the priority has changed.
 */
static uint64_t lead_of(const struct scheduler *scheduler, unsigned index,
                        const struct slice *slice)
{
    uint64_t lead = scheduler->shares[index].finish - scheduler->clocks[slice->priority];

    return lead <= 2 * UINT16_MAX ? lead : 0;
}

enum { LEAD_BITS = 20, URGENCY_GUARANTEED = SLICE_PRIORITIES << LEAD_BITS };

/* The slice with the highest urgency goes next. Zero: it is at its maximum rate. */
static uint32_t urgency_of(const struct scheduler *scheduler, unsigned index,
                           const struct slice *slice, enum direction direction, uint64_t now)
{
    const uint32_t least_lead = (1U << LEAD_BITS) - 1;
    const struct pace *guarantee = &slice->guarantee[direction];
    uint32_t urgency = (uint32_t)slice->priority << LEAD_BITS | least_lead;

    if (!pace_is_due(&slice->ceiling[direction], now))
        return 0;
    if (!guarantee->cost || !pace_is_due(guarantee, now))
        return urgency - (uint32_t)lead_of(scheduler, index, slice);

    /*
     * If the guarantees exceed the capacity, slices of one priority get equal fractions of theirs.
     */
    uint64_t owed = (now - load_relaxed(&guarantee->due_at)) >> 4;

    return URGENCY_GUARANTEED + urgency - least_lead +
           (uint32_t)RTE_MIN(owed, (uint64_t)least_lead);
}

struct rte_mbuf *scheduler_next(struct scheduler *scheduler, struct slice *slices,
                                enum direction direction, uint64_t now)
{
    uint32_t highest = 0;
    unsigned chosen = 0;

    for (uint64_t left = scheduler->waiting; left; left &= left - 1) {
        unsigned index = (unsigned)__builtin_ctzll(left);
        uint32_t urgency = urgency_of(scheduler, index, &slices[index], direction, now);

        chosen = urgency > highest ? index : chosen;
        highest = RTE_MAX(urgency, highest);
    }
    if (highest == 0)
        return NULL;

    struct slice *slice = &slices[chosen];
    struct share *share = &scheduler->shares[chosen];
    struct rte_mbuf *mbuf = take(scheduler, chosen, 31 - (unsigned)__builtin_clz(share->lanes));
    uint32_t bytes = tagged_bytes(mbuf);

    pace_charge(&slice->ceiling[direction], bytes, now);
    if (highest >= URGENCY_GUARANTEED) {
        pace_charge(&slice->guarantee[direction], bytes, now);
    } else {
        scheduler->clocks[slice->priority] += lead_of(scheduler, chosen, slice);
        share->finish = scheduler->clocks[slice->priority] + bytes;
    }
    return mbuf;
}

/*
 * From the lowest priority that holds more than its reserve, the slice that holds most. One at its
 * maximum rate counts as lower than all, since it may not send what it holds.
 */
struct rte_mbuf *scheduler_evict(struct scheduler *scheduler, const struct slice *slices,
                                 enum direction direction, uint64_t now)
{
    uint64_t worst = 0;
    unsigned chosen = 0;

    for (uint64_t left = scheduler->waiting; left; left &= left - 1) {
        unsigned index = (unsigned)__builtin_ctzll(left);
        uint64_t buffers = scheduler->shares[index].buffers;
        uint64_t lowness = SLICE_PRIORITIES - slices[index].priority;

        if (buffers <= SLICE_RESERVE)
            lowness = 0;
        else if (!pace_is_due(&slices[index].ceiling[direction], now))
            lowness = SLICE_PRIORITIES + 1;
        chosen = (lowness << 32 | buffers) > worst ? index : chosen;
        worst = RTE_MAX(lowness << 32 | buffers, worst);
    }
    return take(scheduler, chosen, (unsigned)__builtin_ctz(scheduler->shares[chosen].lanes));
}

struct packet_list scheduler_empty(struct scheduler *scheduler)
{
    struct packet_list all = {0};

    while (scheduler->waiting) {
        unsigned slice = (unsigned)__builtin_ctzll(scheduler->waiting);

        packet_list_insert(
            &all, all.tail,
            take(scheduler, slice, (unsigned)__builtin_ctz(scheduler->shares[slice].lanes)));
    }
    return all;
}

void scheduler_repair(struct scheduler *scheduler)
{
    scheduler->waiting = scheduler->buffers = 0;
    for (unsigned slice = 0; slice < MAX_SLICES; slice++) {
        scheduler->shares[slice].buffers = scheduler->shares[slice].lanes = 0;
        for (unsigned lane = 0; lane < LANES; lane++) {
            struct packet_list packets = scheduler->lanes[slice][lane];

            scheduler->lanes[slice][lane] = (struct packet_list){0};
            packet_list_repair(&packets);
            while (packets.head)
                scheduler_add(scheduler, packet_list_pop(&packets));
        }
    }
}
