/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/flows.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

bits bits_from(const void *bytes, size_t size)
{
    bits value = 0;

    for (size_t i = 0; i < sizeof(value); i++)
        value = value << 8 | (i < size ? ((const uint8_t *)bytes)[i] : 0);
    return value;
}

bits bits_of_port(uint16_t port)
{
    return (bits)port << 112;
}

bits bits_of_u32(uint32_t value)
{
    return bits_from(&value, sizeof(value));
}

struct ranges ranges_one(bits first, bits last)
{
    struct ranges ranges = {0};

    if (first <= last)
        LIST_ADD(&ranges, (struct range){first, last});
    return ranges;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    return (a->first > b->first) - (a->first < b->first);
}

/* Makes `range` hold `other` too, unless there is a gap between them. */
static bool range_absorb(struct range *range, struct range other)
{
    if ((other.first > range->last && other.first - 1 > range->last) ||
        (range->first > other.last && range->first - 1 > other.last))
        return false;
    range->first = other.first < range->first ? other.first : range->first;
    range->last = other.last > range->last ? other.last : range->last;
    return true;
}

void ranges_sort(struct ranges *ranges)
{
    size_t kept = 0;

    if (ranges->count == 0)
        return;
    qsort(ranges->items, ranges->count, sizeof(struct range), compare_ranges);
    for (size_t i = 1; i < ranges->count; i++)
        if (!range_absorb(&ranges->items[kept], ranges->items[i]))
            ranges->items[++kept] = ranges->items[i];
    ranges->count = kept + 1;
}

struct ranges ranges_complement(const struct ranges *ranges)
{
    struct ranges gaps = {0};
    bits next = 0;

    LIST_EACH (range, ranges) {
        if (range->first > next)
            LIST_ADD(&gaps, (struct range){next, range->first - 1});
        if (range->last == ALL_BITS)
            return gaps;
        next = range->last + 1;
    }
    LIST_ADD(&gaps, (struct range){next, ALL_BITS});
    return gaps;
}

/* The place of the first that ends at `value` or later. */
static size_t ranges_find(const struct ranges *ranges, bits value)
{
    size_t low = 0;

    for (size_t high = ranges->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (ranges->items[middle].last < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ranges_overlap(const struct ranges *ranges, struct range range)
{
    size_t place = ranges_find(ranges, range.first);

    return place < ranges->count && ranges->items[place].first <= range.last;
}

bool box_absorb(struct box *box, const struct box *other)
{
    unsigned differing = 0;
    enum axis last = AXIS_LOCAL;
    bool holds = true;

    for (enum axis axis = 0; axis < AXES; axis++) {
        struct range ours = box->on[axis];
        struct range theirs = other->on[axis];

        holds &= ours.first <= theirs.first && theirs.last <= ours.last;
        if (ours.first != theirs.first || ours.last != theirs.last) {
            differing++;
            last = axis;
        }
    }
    return holds || (differing == 1 && range_absorb(&box->on[last], other->on[last]));
}

void flows_add(struct flows *flows, struct box box)
{
    if (flows->count > 0 && box_absorb(&flows->items[flows->count - 1], &box))
        return;
    if ((flows->count & (flows->count - 1)) == 0) {
        struct box *items = reallocarray(flows->items, 2 * flows->count + 1, sizeof(box));

        if (!items)
            err(EXIT_FAILURE, NULL);
        flows->items = items;
    }
    flows->items[flows->count++] = box;
}

void flows_free(struct flows *flows)
{
    free(flows->items);
    *flows = (struct flows){0};
}

void flows_move(struct flows *to, struct flows *from)
{
    LIST_EACH (box, from)
        flows_add(to, *box);
    flows_free(from);
}

static void add_piece(struct flows *flows, struct box box, enum axis axis, bits first, bits last)
{
    box.on[axis] = (struct range){first, last};
    flows_add(flows, box);
}

static void cut(const struct box *box, enum axis axis, const struct ranges *ranges,
                struct flows *inside, struct flows *outside)
{
    struct range left = box->on[axis];

    for (size_t i = ranges_find(ranges, left.first);
         i < ranges->count && ranges->items[i].first <= left.last; i++) {
        struct range range = ranges->items[i];

        if (range.first > left.first) {
            add_piece(outside, *box, axis, left.first, range.first - 1);
            left.first = range.first;
        }
        add_piece(inside, *box, axis, left.first, range.last < left.last ? range.last : left.last);
        if (range.last >= left.last)
            return;
        left.first = range.last + 1;
    }
    add_piece(outside, *box, axis, left.first, left.last);
}

void flows_keep(struct flows *flows, enum axis axis, const struct ranges *ranges,
                struct flows *rest)
{
    struct flows inside = {0};

    LIST_EACH (box, flows)
        cut(box, axis, ranges, &inside, rest);
    flows_free(flows);
    *flows = inside;
}
