/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/common/histogram.h"

/* A value keeps its top bits; each further bit of magnitude adds a row of cells. */
static unsigned cell_of(uint64_t ns)
{
    int spare_bits = 63 - __builtin_clzll(ns | 1) - HISTOGRAM_PRECISION_BITS;
    unsigned shift = spare_bits > 0 ? (unsigned)spare_bits : 0;

    return (shift << HISTOGRAM_PRECISION_BITS) + (unsigned)(ns >> shift);
}

static uint64_t least_in(unsigned cell)
{
    unsigned row = cell >> HISTOGRAM_PRECISION_BITS;
    unsigned shift = row > 0 ? row - 1 : 0;

    return (uint64_t)(cell - (shift << HISTOGRAM_PRECISION_BITS)) << shift;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
    if (histogram->count++ == 0 || ns < histogram->min)
        histogram->min = ns;
    if (ns > histogram->max)
        histogram->max = ns;
    histogram->cells[cell_of(ns)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *part)
{
    if (part->count == 0)
        return;
    if (into->count == 0 || part->min < into->min)
        into->min = part->min;
    if (part->max > into->max)
        into->max = part->max;
    into->count += part->count;
    for (unsigned cell = cell_of(part->min); cell <= cell_of(part->max); cell++)
        into->cells[cell] += part->cells[cell];
}

void histogram_clear(struct histogram *histogram)
{
    for (unsigned cell = cell_of(histogram->min); cell <= cell_of(histogram->max); cell++)
        histogram->cells[cell] = 0;
    histogram->count = histogram->min = histogram->max = 0;
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned per_mille)
{
    uint64_t rank = (histogram->count * per_mille + 999) / 1000;
    unsigned cell = 0;

    if (rank >= histogram->count)
        return histogram->max;
    for (uint64_t seen = histogram->cells[0]; seen < rank;)
        seen += histogram->cells[++cell];
    return least_in(cell) > histogram->min ? least_in(cell) : histogram->min;
}

uint64_t histogram_between(const struct histogram *histogram, uint64_t from, uint64_t to)
{
    uint64_t count = 0;

    for (unsigned cell = cell_of(from); cell < cell_of(to); cell++)
        count += histogram->cells[cell];
    return count;
}
