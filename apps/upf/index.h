/* SPDX-License-Identifier: BSD-3-Clause */
/* A hash table from a number to a pointer, with linear probing. Start from all zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct index {
    struct index_entry {
        uint64_t key;
        void *value; /* NULL in a free one */
    } * entries;
    unsigned bits; /* of their number */
    size_t count;
};

void *index_find(const struct index *index, uint64_t key);
void index_prefetch(const struct index *index, uint64_t key);

/* Makes room for so many more. False if memory is short. */
bool index_reserve(struct index *index, size_t more);

/* Adds or replaces. NULL removes. */
void index_set(struct index *index, uint64_t key, void *value);

/* The number of `entries`, for a walk through all. */
static inline size_t index_size(const struct index *index)
{
    return index->entries ? (size_t)1 << index->bits : 0;
}
