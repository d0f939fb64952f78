/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/flow_key.h"

#include "wire/bytes.h"
#include "wire/ether.h"
#include "wire/gtpu.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/vxlan.h"

/* What comes next is named by its Ethernet type, as GRE and GENEVE name it. */
enum { TYPE_NONE = 0, TYPE_ETHERNET = 0x6558, TYPE_OUTER_VLAN = 0x88a8 };

enum { IPV4_MORE = 0x2000, IPV4_OFFSET = 0x1fff, PORTS_SIZE = 4, GENEVE_SIZE = 8, GRE_SIZE = 4 };
enum {
    GRE_CHECKSUM = 0x8000,
    GRE_ROUTING = 0x4000,
    GRE_KEY = 0x2000,
    GRE_SEQUENCE = 0x1000,
    GRE_VERSION = 7
};

struct cursor {
    const uint8_t *at;
    size_t left;
};

/* Returns the next bytes and moves past them, or NULL if too few are left. */
static const uint8_t *take(struct cursor *cursor, size_t size)
{
    const uint8_t *taken = cursor->at;

    if (size > cursor->left)
        return NULL;
    *cursor = (struct cursor){taken + size, cursor->left - size};
    return taken;
}

/* Leaves out the link's padding. */
static void limit(struct cursor *cursor, size_t length)
{
    cursor->left = length < cursor->left ? length : cursor->left;
}

static uint16_t read_ethernet(struct cursor *cursor, uint16_t *vlan)
{
    const uint8_t *header = take(cursor, sizeof(struct ethernet_header));
    uint16_t type = header ? read16(header + offsetof(struct ethernet_header, type)) : TYPE_NONE;

    for (int tags = 0; tags < FLOW_MAX_TAGS && (type == ETHER_TYPE_VLAN || type == TYPE_OUTER_VLAN);
         tags++) {
        const uint8_t *tag = take(cursor, sizeof(struct vlan_tag));

        if (tag && *vlan == 0)
            *vlan = read16(tag) & VLAN_ID_MASK;
        type = tag ? read16(tag + offsetof(struct vlan_tag, type)) : TYPE_NONE;
    }
    return type;
}

/* These two leave the cursor at the protocol's header, with nothing left if that is not there. */

static bool read_ipv4(struct flow_level *level, struct cursor *cursor)
{
    const struct ipv4_header *header = (const void *)cursor->at;
    size_t size =
        cursor->left >= sizeof(*header) ? (size_t)(header->version_and_length & 0xf) * 4 : 0;

    if (size < sizeof(*header) || header->version_and_length >> 4 != 4 ||
        ntohs(header->total_length) < size || !take(cursor, size))
        return false;
    *level = (struct flow_level){
        .source = ip_from_v4(header->source),
        .destination = ip_from_v4(header->destination),
        .protocol = header->protocol,
        .dscp = header->tos >> 2,
        .has = LEVEL_IP | (header->fragment & htons(IPV4_MORE | IPV4_OFFSET) ? LEVEL_FRAGMENT : 0),
    };
    limit(cursor, header->fragment & htons(IPV4_OFFSET) ? 0 : ntohs(header->total_length) - size);
    return true;
}

static bool is_extension(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT;
}

/* Unlike ipv6_follow_chain(), this refuses no header: these packets are not for us. */
static void skip_extensions(struct flow_level *level, struct cursor *cursor)
{
    enum { UNIT = 8, MAX_EXTENSIONS = 8, OFFSET_BITS = 0xfff8 };

    for (int i = 0; i < MAX_EXTENSIONS && is_extension(level->protocol) && cursor->left >= UNIT;
         i++) {
        bool is_fragment = level->protocol == IPPROTO_FRAGMENT;
        const uint8_t *header =
            take(cursor, is_fragment ? UNIT : UNIT * (cursor->at[1] + (size_t)1));

        if (!header)
            return;
        level->protocol = header[0];
        level->has |= is_fragment ? LEVEL_FRAGMENT : 0;
        if (is_fragment && (read16(header + 2) & OFFSET_BITS))
            limit(cursor, 0);
    }
}

static bool read_ipv6(struct flow_level *level, struct cursor *cursor)
{
    struct ipv6_fields fields;

    if (!ipv6_parse(cursor->at, cursor->left, &fields))
        return false;
    take(cursor, sizeof(struct ipv6_header));
    limit(cursor, fields.payload_length);
    *level = (struct flow_level){.source = fields.source,
                                 .destination = fields.destination,
                                 .protocol = fields.next_header,
                                 .dscp = fields.traffic_class >> 2,
                                 .has = LEVEL_IP | LEVEL_IPV6};
    skip_extensions(level, cursor);
    return true;
}

/* Leaves `level` alone if it fails. */
static bool read_packet(struct flow_level *level, uint16_t type, struct cursor *cursor)
{
    if (type == ETHER_TYPE_IPV4 ? !read_ipv4(level, cursor)
                                : type != ETHER_TYPE_IPV6 || !read_ipv6(level, cursor))
        return false;
    if (cursor->left >= PORTS_SIZE &&
        (level->protocol == IPPROTO_UDP || level->protocol == IPPROTO_TCP ||
         level->protocol == IPPROTO_SCTP)) {
        level->source_port = read16(cursor->at);
        level->destination_port = read16(cursor->at + 2);
        level->has |= LEVEL_PORTS;
    }
    return true;
}

/* Each of the tunnels' readers returns the type of what is inside. */

static void record_vni(struct flow_key *key, uint32_t vni)
{
    key->vni = key->has & KEY_VNI ? key->vni : vni;
    key->has |= KEY_VNI;
}

static uint16_t read_vxlan(struct flow_key *key, struct cursor *cursor)
{
    const void *header = take(cursor, sizeof(struct vxlan_header));
    uint32_t vni;

    if (!header || !vxlan_read(header, &vni))
        return TYPE_NONE;
    record_vni(key, vni);
    return TYPE_ETHERNET;
}

/* RFC 8926. */
static uint16_t read_geneve(struct flow_key *key, struct cursor *cursor)
{
    const uint8_t *header = take(cursor, GENEVE_SIZE);

    if (!header || header[0] >> 6 != 0 || !take(cursor, (size_t)header[0] * 4))
        return TYPE_NONE;
    record_vni(key, read32(header + 4) >> 8);
    return read16(header + 2);
}

/* RFC 2784 and RFC 2890. */
static uint16_t read_gre(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, GRE_SIZE);
    unsigned flags = header ? read16(header) : 0;
    size_t options = (size_t)__builtin_popcount(flags & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE));

    return header && !(flags & (GRE_ROUTING | GRE_VERSION)) && take(cursor, options * 4)
               ? read16(header + 2)
               : TYPE_NONE;
}

static uint16_t read_gtpu(struct flow_key *key, struct cursor *cursor, size_t length)
{
    struct udpdk_gtpu header;

    if (!gtpu_read_fixed(cursor->at, cursor->left, length, &header))
        return TYPE_NONE;

    size_t size = gtpu_read_rest(cursor->at, cursor->left, &header);

    if (!(key->has & KEY_GTPU)) {
        key->teid = header.teid;
        key->gtp_type = header.type;
        key->qfi = header.qfi;
        key->has |= KEY_GTPU | (header.flags & UDPDK_GTPU_HAS_QFI ? KEY_QFI : 0);
    }
    /* What F1-U carries is ciphered PDCP. */
    if (size == 0 || header.type != UDPDK_GTPU_G_PDU || header.ran_container)
        return TYPE_NONE;
    take(cursor, size);
    limit(cursor, header.payload_length);
    return cursor->left > 0 && cursor->at[0] >> 4 == 6 ? ETHER_TYPE_IPV6 : ETHER_TYPE_IPV4;
}

/* GTP-U's responses are sent from its port, to the port of the request. */
static uint16_t read_udp_tunnel(struct flow_key *key, const struct flow_level *carrier,
                                struct cursor *cursor, size_t length)
{
    if (carrier->destination_port == VXLAN_PORT)
        return read_vxlan(key, cursor);
    if (carrier->destination_port == GENEVE_PORT)
        return read_geneve(key, cursor);
    if (carrier->destination_port == UDPDK_GTPU_PORT || carrier->source_port == UDPDK_GTPU_PORT)
        return read_gtpu(key, cursor, length);
    return TYPE_NONE;
}

static uint16_t read_tunnel(struct flow_key *key, const struct flow_level *carrier,
                            struct cursor *cursor)
{
    if (carrier->protocol == IPPROTO_GRE)
        return read_gre(cursor);

    const struct udp_header *udp =
        carrier->protocol == IPPROTO_UDP ? (const void *)take(cursor, sizeof(*udp)) : NULL;

    if (!udp || ntohs(udp->length) < sizeof(*udp))
        return TYPE_NONE;
    limit(cursor, ntohs(udp->length) - sizeof(*udp));
    return read_udp_tunnel(key, carrier, cursor, ntohs(udp->length) - sizeof(*udp));
}

static void descend(struct flow_key *key, uint16_t type, struct cursor cursor)
{
    while (type != TYPE_NONE) {
        key->depth++;
        if (type == TYPE_ETHERNET)
            type = read_ethernet(&cursor, &(uint16_t){0});
        if (!read_packet(&key->inner, type, &cursor) || key->depth == FLOW_MAX_DEPTH)
            return;
        type = read_tunnel(key, &key->inner, &cursor);
    }
}

void flow_key_of_frame(struct flow_key *key, const void *frame, size_t present)
{
    struct cursor cursor = {frame, present};

    *key = (struct flow_key){0};
    if (!read_packet(&key->outer, read_ethernet(&cursor, &key->vlan), &cursor))
        return;

    uint16_t type = read_tunnel(key, &key->outer, &cursor);

    descend(key, type, cursor);
}

void flow_key_look_inside(struct flow_key *key, const void *payload, size_t present, size_t length)
{
    struct cursor cursor = {payload, present};
    uint16_t type = read_udp_tunnel(key, &key->outer, &cursor, length);

    descend(key, type, cursor);
}

uint64_t flow_key_hash(const struct flow_key *key)
{
    const struct flow_level *level = key->inner.has ? &key->inner : &key->outer;
    uint64_t ports = level->has & LEVEL_FRAGMENT
                         ? 0
                         : (uint64_t)level->source_port << 16 | level->destination_port;
    uint64_t hash = ip_hash(&level->source, (uint64_t)key->teid << 32 | key->vni);

    return ip_hash(&level->destination, hash + (ports << 8 | level->protocol));
}
