/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A lossy ring in shared memory, with many writers and one reader. A writer never waits, and one
 * that is killed or stopped holds nobody up, which no multi-producer rte_ring can offer. The oldest
 * entries are overwritten.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An entry's first word is its place in the order plus one, or zero while it is being written. */
#define MAILBOX_OF(type, count)                                    \
    struct {                                                       \
        _Atomic uint64_t head;                                     \
        _Atomic uint64_t words[count][1 + (sizeof(type) + 7) / 8]; \
    }

struct mailbox {
    _Atomic uint64_t *head;
    _Atomic uint64_t *words;
    size_t count;
    size_t stride; /* in words */
};

#define MAILBOX(box)                                                                             \
    ((struct mailbox){&(box).head, (box).words[0], sizeof((box).words) / sizeof((box).words[0]), \
                      sizeof((box).words[0]) / sizeof(uint64_t)})

void mailbox_put(struct mailbox box, const void *entry, size_t size);

/* Takes the next whole entry before `end`, a value of the head, and moves the reader's `*tail`. */
bool mailbox_take(struct mailbox box, uint64_t *tail, uint64_t end, void *entry, size_t size);
