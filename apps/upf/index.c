/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/index.h"

#include <stdlib.h>

enum { LEAST_BITS = 8 };

static size_t home_of(const struct index *index, uint64_t key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* scatters consecutive keys */

    return key * odd >> (64 - index->bits);
}

static size_t wrapped(const struct index *index, size_t place)
{
    return place & (((size_t)1 << index->bits) - 1);
}

/* The key's slot, or the free slot where it would go. */
static size_t place_of(const struct index *index, uint64_t key)
{
    size_t place = home_of(index, key);

    while (index->entries[place].value && index->entries[place].key != key)
        place = wrapped(index, place + 1);
    return place;
}

void *index_find(const struct index *index, uint64_t key)
{
    return index->entries ? index->entries[place_of(index, key)].value : NULL;
}

void index_prefetch(const struct index *index, uint64_t key)
{
    if (index->entries)
        __builtin_prefetch(&index->entries[home_of(index, key)]);
}

bool index_reserve(struct index *index, size_t more)
{
    struct index larger = {.bits = index->entries ? index->bits : LEAST_BITS};

    while (2 * (index->count + more) > (size_t)1 << larger.bits)
        larger.bits++;
    if (larger.bits == index->bits)
        return true;
    larger.entries = calloc((size_t)1 << larger.bits, sizeof(*larger.entries));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < index_size(index); i++)
        if (index->entries[i].value)
            index_set(&larger, index->entries[i].key, index->entries[i].value);
    free(index->entries);
    *index = larger;
    return true;
}

void index_set(struct index *index, uint64_t key, void *value)
{
    struct index_entry *entries = index->entries;
    size_t place = place_of(index, key);

    index->count += (value != NULL) - (entries[place].value != NULL);
    entries[place] = (struct index_entry){key, value};
    /*
     * Entries that had probed past the removed one move up, or a search would stop short of them.
     */
    for (size_t next = wrapped(index, place + 1); !value && entries[next].value;
         next = wrapped(index, next + 1)) {
        if (wrapped(index, next - home_of(index, entries[next].key)) >=
            wrapped(index, next - place)) {
            entries[place] = entries[next];
            entries[place = next].value = NULL;
        }
    }
}
