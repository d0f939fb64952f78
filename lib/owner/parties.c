/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/parties.h"

#include <stddef.h>

bool parties_are_one_program(const struct party *one, const struct party *other)
{
    return ((one->run.words[0] ^ other->run.words[0]) |
            (one->run.words[1] ^ other->run.words[1])) == 0;
}

bool parties_may_share(const struct party *one, const struct party *other)
{
    return one->uid == other->uid || (one->is_trusted && other->is_trusted) ||
           parties_are_one_program(one, other);
}

bool parties_allow(const struct parties *parties, const struct party *party)
{
    for (unsigned i = 0; i < MAX_PARTIES && !party->is_trusted; i++)
        if (parties->entries[i].state != PARTY_NONE &&
            parties_are_one_program(&parties->entries[i].party, party))
            return true;
    return party->is_trusted;
}

const struct party *parties_find_conflict(const struct parties *parties, const struct party *party)
{
    for (unsigned i = 0; i < MAX_PARTIES; i++)
        if (parties->entries[i].state == PARTY_CLIENT &&
            !parties_may_share(&parties->entries[i].party, party))
            return &parties->entries[i].party;
    return NULL;
}

unsigned parties_count(const struct parties *parties, enum party_state state)
{
    unsigned count = 0;

    for (unsigned i = 0; i < MAX_PARTIES; i++)
        count += parties->entries[i].state == state;
    return count;
}
