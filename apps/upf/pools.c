/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/pools.h"

#include <strings.h>

enum { ROUTED_TRIES = 1 << 17 };

/* SMFs send a name as DNS's labels (TS 23.003, clause 9.1), or as plain text. */
static void read_name(struct pfcp_ie ie, char name[INSTANCE_SIZE])
{
    size_t end = 0;

    if (ie.left == 0 || ie.left >= INSTANCE_SIZE)
        return;
    while (end < ie.left)
        end += ie.at[end] + 1U;
    if (end != ie.left) {
        memcpy(name, ie.at, ie.left);
        return;
    }
    memcpy(name, ie.at + 1, ie.left - 1);
    for (size_t at = ie.at[0] + 1U; at < ie.left; at += ie.at[at] + 1U)
        name[at - 1] = ie.at[at] ? '.' : '\0';
}

uint8_t pools_of_instance(const struct settings *settings, struct pfcp_ie instance)
{
    char name[INSTANCE_SIZE] = "";
    unsigned bits = 0;

    read_name(instance, name);
    for (unsigned i = 0; i < settings->pool_count; i++)
        if (!settings->pools[i].instance[0] || strcasecmp(settings->pools[i].instance, name) == 0)
            bits |= 1U << i;
    return (uint8_t)bits;
}

bool pools_have_gateway(const struct settings *settings, int family, const void *address)
{
    size_t size = family == AF_INET ? sizeof(in_addr_t) : sizeof(struct in6_addr);

    for (unsigned i = 0; i < settings->pool_count; i++) {
        struct prefix first = settings->pools[i].prefix;

        first.bytes[size - 1] |= 1;
        if (first.family == family && memcmp(first.bytes, address, size) == 0)
            return true;
    }
    return false;
}

/* In turn, so that an address rests before it is given again. */
static uint64_t choose_from(const struct prefix *pool, struct table *table, uint64_t *last_offset)
{
    bool is_v6 = pool->family == AF_INET6;
    int bits = (is_v6 ? 64 : 32) - pool->length;
    uint64_t base = table_ue_key(pool->family, pool->bytes);
    /* The network, the gateway and the broadcast address are left out; of IPv6, the gateway's /64.
     */
    uint64_t first = is_v6 ? 1 : 2;
    uint64_t end = bits < 1 ? 0 : (UINT64_C(1) << (bits < 32 ? bits : 32)) - !is_v6;

    /* Only a long framed route can take more addresses than there are sessions. */
    for (uint64_t tried = first;
         tried < end && tried < 2 * table->by_ue[is_v6].count + ROUTED_TRIES; tried++) {
        uint64_t offset = *last_offset =
            *last_offset + 1 < end && *last_offset >= first ? *last_offset + 1 : first;
        uint64_t v6[2] = {base | htobe64(offset)};
        in_addr_t v4 = (in_addr_t)base | htonl((uint32_t)offset);

        if (!table_find_address(table, pool->family, is_v6 ? (void *)v6 : &v4))
            return is_v6 ? v6[0] : v4;
    }
    return 0;
}

uint64_t pools_choose(const struct settings *settings, struct table *table, unsigned bits,
                      int family)
{
    uint64_t key = 0;

    for (unsigned i = 0; !key && i < settings->pool_count; i++)
        if ((bits & 1U << i) && settings->pools[i].prefix.family == family)
            key = choose_from(&settings->pools[i].prefix, table, &table->last_offsets[i]);
    return key;
}
