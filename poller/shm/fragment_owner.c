/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/fragment_owner.h"

#include "poller/base/atomic.h"
#include "poller/base/clock.h"
#include "poller/base/limits.h"
#include "poller/shm/reassembly.h"

/* An entry is the key's high bits, the second in which it was last used, and the engine. */
enum { WAYS = 8, ENGINE_BITS = 8, SECOND_BITS = 24, KEY_SHIFT = ENGINE_BITS + SECOND_BITS };
enum { EXPIRED = REASSEMBLY_TIMEOUT_MS / MS_PER_S + 3 };

uint32_t fragment_count(struct fragment_owners *owners, const struct packet *packet, uint64_t seed)
{
    return atomic_fetch_add_explicit(
        &owners->counts[ip_hash(&packet->source, seed) % FRAGMENT_SOURCES], 1,
        memory_order_relaxed);
}

uint64_t fragment_key(const struct packet *packet, uint32_t id, uint64_t seed)
{
    return ip_hash(&packet->destination, ip_hash(&packet->source, seed + id)) | UINT64_C(1) << 63;
}

static _Atomic uint64_t *ways_of(struct fragment_owners *owners, uint64_t key)
{
    return &owners->entries[key % (FRAGMENT_OWNERS / WAYS) * WAYS];
}

static bool is_for(uint64_t entry, uint64_t key)
{
    return (entry ^ key) >> KEY_SHIFT == 0;
}

/* EXPIRED at most, which an empty entry is too. */
static uint64_t age_of(uint64_t entry, uint64_t second)
{
    /* Another engine's clock may be a moment ahead. */
    uint64_t age = (second + 1 - (entry >> ENGINE_BITS)) % (1 << SECOND_BITS);

    return entry != 0 && age < EXPIRED ? age : EXPIRED;
}

unsigned fragment_owner(struct fragment_owners *owners, uint64_t key, unsigned asker, uint64_t now)
{
    _Atomic uint64_t *ways = ways_of(owners, key);
    uint64_t second = now / ticks_from_ms(MS_PER_S) % (1 << SECOND_BITS);
    uint64_t claim = key >> KEY_SHIFT << KEY_SHIFT | second << ENGINE_BITS | asker;

    /* Two that race for a datagram go for the same way, and the loser then finds the winner's. */
    for (;;) {
        _Atomic uint64_t *oldest = NULL;
        uint64_t found = 0;

        for (int i = 0; i < WAYS; i++) {
            uint64_t entry = load_relaxed(&ways[i]);

            if (age_of(entry, second) < EXPIRED && is_for(entry, key)) {
                unsigned owner = entry % (1 << ENGINE_BITS);

                /* Or it could expire amid a later datagram with the same id. */
                if (age_of(entry, second) > 1)
                    atomic_compare_exchange_strong(&ways[i], &entry, claim - asker + owner);
                return owner;
            }
            if (!oldest || age_of(entry, second) > age_of(found, second)) {
                oldest = &ways[i];
                found = entry;
            }
        }
        if (atomic_compare_exchange_strong(oldest, &found, claim))
            return asker;
    }
}

void fragment_disown(struct fragment_owners *owners, uint64_t key)
{
    _Atomic uint64_t *ways = ways_of(owners, key);

    for (int i = 0; i < WAYS; i++)
        if (is_for(load_relaxed(&ways[i]), key))
            store_relaxed(&ways[i], 0);
}
