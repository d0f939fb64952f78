/* SPDX-License-Identifier: BSD-3-Clause */
/* A hash table from a number to a session, with linear probing. Start from all zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct session;

struct index {
    struct index_entry {
        uint64_t key;
        struct session *session; /* NULL in a free one */
    } * entries;
    unsigned bits; /* of their number */
    size_t count;
};

struct session *index_find(const struct index *index, uint64_t key);
void index_prefetch(const struct index *index, uint64_t key);

/* Makes room for so many more. False if memory is short. */
bool index_reserve(struct index *index, size_t more);

/* Adds or replaces. NULL removes. */
void index_set(struct index *index, uint64_t key, struct session *session);
