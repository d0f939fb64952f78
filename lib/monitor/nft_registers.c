/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/monitor/nft_registers.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

struct place {
    unsigned offset;
    unsigned size;
    enum field field;
};

struct cell *registers_at(struct registers *registers, const struct nlattr *number)
{
    size_t value = attribute_be32(number);
    size_t offset = value <= NFT_REG_MAX ? value * NFT_REG_SIZE
                                         : NFT_REG_SIZE + (value - NFT_REG32_00) * NFT_REG32_SIZE;

    return &registers->cells[offset < REGISTER_BYTES ? offset : 0];
}

static size_t bounded(size_t size)
{
    return size < NFT_DATA_VALUE_MAXLEN ? size : NFT_DATA_VALUE_MAXLEN;
}

void cells_forget(struct cell *cells, size_t size)
{
    memset(cells, 0, bounded(size) * sizeof(*cells));
}

/* The kernel fills a value's last register with zeroes. */
static void pad(struct cell *cells, size_t size)
{
    for (size_t i = size; i % NFT_REG32_SIZE != 0; i++)
        cells[i] = (struct cell){FIELD_ZERO, (uint8_t)(i % NFT_REG32_SIZE), UINT8_MAX, false, 0};
}

/*
 * The size of an unknown one is not known either. What follows it in a key is loaded after it, so
 * forgetting too much costs nothing.
 */
static void load_field(struct cell *cells, struct place place)
{
    if (place.field == FIELD_UNKNOWN)
        cells_forget(cells, NFT_DATA_VALUE_MAXLEN);
    for (unsigned i = 0; i < place.size; i++)
        cells[i] = (struct cell){place.field, (uint8_t)i, UINT8_MAX, false, 0};
    pad(cells, place.size);
}

static struct cell payload_cell(int family, uint32_t base, uint32_t offset)
{
    static const struct place ipv4[] = {{offsetof(struct iphdr, protocol), 1, FIELD_PROTOCOL},
                                        {offsetof(struct iphdr, frag_off), 2, FIELD_FRAGMENT},
                                        {offsetof(struct iphdr, saddr), 4, FIELD_SOURCE},
                                        {offsetof(struct iphdr, daddr), 4, FIELD_DESTINATION},
                                        {0}};
    static const struct place ipv6[] = {{offsetof(struct ip6_hdr, ip6_src), 16, FIELD_SOURCE},
                                        {offsetof(struct ip6_hdr, ip6_dst), 16, FIELD_DESTINATION},
                                        {offsetof(struct ip6_hdr, ip6_nxt), 1, FIELD_PROTOCOL},
                                        {0}};
    static const struct place udp[] = {{offsetof(struct udphdr, source), 2, FIELD_SOURCE_PORT},
                                       {offsetof(struct udphdr, dest), 2, FIELD_DESTINATION_PORT},
                                       {0}};
    const struct place *place = base == NFT_PAYLOAD_TRANSPORT_HEADER ? udp
                                : base != NFT_PAYLOAD_NETWORK_HEADER ? NULL
                                : family == AF_INET                  ? ipv4
                                                                     : ipv6;

    for (; place && place->size > 0; place++)
        if (offset - place->offset < place->size)
            return (struct cell){place->field, (uint8_t)(offset - place->offset), UINT8_MAX, false,
                                 0};
    return (struct cell){0};
}

static void load_payload(struct cell *cells, int family, const struct attributes *payload)
{
    size_t size = bounded(attribute_be32(payload->at[NFTA_PAYLOAD_LEN]));

    for (uint32_t i = 0; i < size; i++)
        cells[i] = payload_cell(family, attribute_be32(payload->at[NFTA_PAYLOAD_BASE]),
                                attribute_be32(payload->at[NFTA_PAYLOAD_OFFSET]) + i);
    pad(cells, size);
}

static struct place meta_field(uint32_t key)
{
    static const struct place keys[] = {
        [NFT_META_PROTOCOL] = {0, 2, FIELD_ETHER_TYPE},
        [NFT_META_MARK] = {0, 4, FIELD_ZERO},
        [NFT_META_IIF] = {0, 4, FIELD_IN_INDEX},
        [NFT_META_OIF] = {0, 4, FIELD_OUT_INDEX},
        [NFT_META_IIFNAME] = {0, 16, FIELD_IN_NAME},
        [NFT_META_OIFNAME] = {0, 16, FIELD_OUT_NAME},
        [NFT_META_NFPROTO] = {0, 1, FIELD_FAMILY},
        [NFT_META_L4PROTO] = {0, 1, FIELD_PROTOCOL},
        [NFT_META_PKTTYPE] = {0, 1, FIELD_PACKET_TYPE},
    };

    return key < MNL_ARRAY_SIZE(keys) ? keys[key] : (struct place){0};
}

static struct place ct_field(uint32_t key)
{
    return (struct place){0, 4,
                          key == NFT_CT_STATE    ? FIELD_CT_STATE
                          : key == NFT_CT_STATUS ? FIELD_CT_STATUS
                                                 : FIELD_UNKNOWN};
}

static struct place fib_field(const struct attributes *fib)
{
    uint32_t flags = attribute_be32(fib->at[NFTA_FIB_FLAGS]) & ~NFTA_FIB_F_MARK;
    uint32_t result = attribute_be32(fib->at[NFTA_FIB_RESULT]);

    if (result == NFT_FIB_RESULT_ADDRTYPE && flags == NFTA_FIB_F_SADDR)
        return (struct place){0, 4, FIELD_SOURCE_TYPE};
    if (result == NFT_FIB_RESULT_ADDRTYPE && flags == NFTA_FIB_F_DADDR)
        return (struct place){0, 4, FIELD_DESTINATION_TYPE};
    if (result == NFT_FIB_RESULT_ADDRTYPE && flags == (NFTA_FIB_F_DADDR | NFTA_FIB_F_IIF))
        return (struct place){0, 4, FIELD_ARRIVAL_TYPE};
    if (result != NFT_FIB_RESULT_OIF ||
        (flags & ~(NFTA_FIB_F_IIF | NFTA_FIB_F_PRESENT)) != NFTA_FIB_F_SADDR)
        return (struct place){0};
    return flags & NFTA_FIB_F_PRESENT ? (struct place){0, 1, FIELD_REVERSE_PRESENT}
                                      : (struct place){0, 4, FIELD_REVERSE_INDEX};
}

/* Only masking is followed. */
static void load_bitwise(struct registers *registers, const struct attributes *bitwise)
{
    struct registers before = *registers;
    const struct cell *from = registers_at(&before, bitwise->at[NFTA_BITWISE_SREG]);
    struct cell *to = registers_at(registers, bitwise->at[NFTA_BITWISE_DREG]);
    uint8_t mask[NFT_DATA_VALUE_MAXLEN];
    uint8_t flips[NFT_DATA_VALUE_MAXLEN];
    size_t size = nft_read_value(bitwise->at[NFTA_BITWISE_MASK], mask);

    nft_read_value(bitwise->at[NFTA_BITWISE_XOR], flips);
    cells_forget(to, attribute_be32(bitwise->at[NFTA_BITWISE_LEN]));
    for (size_t i = 0; i < size; i++)
        if (flips[i] == 0)
            to[i] = (struct cell){from[i].field, from[i].index, from[i].mask & mask[i], false, 0};
}

static void load_constant(struct cell *cells, const struct nlattr *data)
{
    uint8_t value[NFT_DATA_VALUE_MAXLEN];
    size_t size = nft_read_value(data, value);

    for (size_t i = 0; i < size; i++)
        cells[i] = (struct cell){.is_constant = true, .value = value[i]};
}

/* The attribute that names the register, for those that load what we cannot know. Else zero. */
static unsigned unknown_load(const char *name)
{
    static const struct {
        const char *name;
        unsigned attribute;
    } loads[] = {
        {"byteorder", NFTA_BYTEORDER_DREG}, {"exthdr", NFTA_EXTHDR_DREG}, {"hash", NFTA_HASH_DREG},
        {"numgen", NFTA_NG_DREG},           {"osf", NFTA_OSF_DREG},       {"rt", NFTA_RT_DREG},
        {"socket", NFTA_SOCKET_DREG},       {"xfrm", NFTA_XFRM_DREG},
    };

    for (size_t i = 0; i < MNL_ARRAY_SIZE(loads); i++)
        if (strcmp(name, loads[i].name) == 0)
            return loads[i].attribute;
    return 0;
}

bool registers_load(struct registers *registers, int family, const char *name,
                    const struct attributes *expression)
{
    const struct nlattr *const *at = expression->at;

    if (strcmp(name, "payload") == 0 && at[NFTA_PAYLOAD_DREG])
        load_payload(registers_at(registers, at[NFTA_PAYLOAD_DREG]), family, expression);
    else if (strcmp(name, "meta") == 0 && at[NFTA_META_DREG])
        load_field(registers_at(registers, at[NFTA_META_DREG]),
                   meta_field(attribute_be32(at[NFTA_META_KEY])));
    else if (strcmp(name, "ct") == 0 && at[NFTA_CT_DREG])
        load_field(registers_at(registers, at[NFTA_CT_DREG]),
                   ct_field(attribute_be32(at[NFTA_CT_KEY])));
    else if (strcmp(name, "fib") == 0)
        load_field(registers_at(registers, at[NFTA_FIB_DREG]), fib_field(expression));
    else if (strcmp(name, "bitwise") == 0)
        load_bitwise(registers, expression);
    else if (strcmp(name, "immediate") == 0 && attribute_be32(at[NFTA_IMMEDIATE_DREG]) != 0)
        load_constant(registers_at(registers, at[NFTA_IMMEDIATE_DREG]), at[NFTA_IMMEDIATE_DATA]);
    else if (unknown_load(name) && at[unknown_load(name)])
        load_field(registers_at(registers, at[unknown_load(name)]), (struct place){0});
    else
        return false;
    return true;
}

bool cells_constant(const struct cell *cells, size_t size, bits *value)
{
    uint8_t bytes[sizeof(bits)];

    for (size_t i = 0; i < size; i++) {
        if (!cells[i].is_constant)
            return false;
        bytes[i] = cells[i].value;
    }
    *value = bits_from(bytes, size);
    return true;
}

size_t cells_spans(const struct cell *cells, size_t size, struct span spans[NFT_DATA_VALUE_MAXLEN])
{
    size_t count = 0;

    for (size_t i = 0; i < bounded(size); i++) {
        if (i == 0 || cells[i].field != cells[i - 1].field ||
            (cells[i].field != FIELD_UNKNOWN && cells[i].index != cells[i - 1].index + 1))
            spans[count++] = (struct span){cells[i].field, i, 0, 8U * cells[i].index, 0};
        spans[count - 1].size++;
        spans[count - 1].mask |= bits_from(&cells[i].mask, 1) >> 8 * cells[i].index;
    }
    return count;
}

bits span_value(const struct span *span, const uint8_t *value)
{
    return bits_from(value + span->offset, span->size) >> span->shift;
}
