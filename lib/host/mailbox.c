/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/mailbox.h"

#include "poller/base/atomic.h"

#include <string.h>
#include <sys/param.h>

void mailbox_put(struct mailbox box, const void *entry, size_t size)
{
    uint64_t place = atomic_fetch_add(box.head, 1);
    _Atomic uint64_t *words = box.words + place % box.count * box.stride;

    store_relaxed(&words[0], 0);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, (const char *)entry + at, MIN(sizeof(word), size - at));
        store_release(&words[1 + at / sizeof(word)], word);
    }
    store_release(&words[0], place + 1);
}

bool mailbox_take(struct mailbox box, uint64_t *tail, uint64_t end, void *entry, size_t size)
{
    if (end - *tail > box.count)
        *tail = end - box.count;
    while (*tail != end) {
        const _Atomic uint64_t *words = box.words + *tail % box.count * box.stride;
        uint64_t whole = ++*tail;

        if (load_acquire(&words[0]) != whole)
            continue;
        for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
            uint64_t word = load_acquire(&words[1 + at / sizeof(word)]);

            memcpy((char *)entry + at, &word, MIN(sizeof(word), size - at));
        }
        if (load_relaxed(&words[0]) == whole)
            return true;
    }
    return false;
}
