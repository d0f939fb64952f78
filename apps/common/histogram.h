/* SPDX-License-Identifier: BSD-3-Clause */
/* Any number of durations in fixed memory: exact below 2 us, and within 0.1% above. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_PRECISION_BITS = 10,
    HISTOGRAM_CELLS = (64 - HISTOGRAM_PRECISION_BITS + 1) << HISTOGRAM_PRECISION_BITS,
};

/* Start from all zeros. */
struct histogram {
    uint64_t count;
    uint64_t min;
    uint64_t max;
    uint64_t cells[HISTOGRAM_CELLS];
};

void histogram_add(struct histogram *histogram, uint64_t ns);

void histogram_merge(struct histogram *into, const struct histogram *part);

/* Touches only the cells that are in use. */
void histogram_clear(struct histogram *histogram);

/* The least value that at least this share of the samples does not exceed. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned per_mille);

/* The samples from `from` up to, and not including, `to`. */
uint64_t histogram_between(const struct histogram *histogram, uint64_t from, uint64_t to);
