/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/gtpu.h"

#include "wire/bytes.h"
#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/udp.h"

enum {
    VERSION_BITS = 0xf0, /* with the protocol type */
    VERSION_1 = 0x30,
    FLAG_N_PDU = 0x01,
    FLAG_SEQUENCE = 0x02,
    FLAG_EXTENSION = 0x04,
    OPTIONAL_SIZE = 4, /* all three fields are there if any of those flags is set */

    EXTENSION_NR_RAN = 0x84,
    EXTENSION_PDU_SESSION = 0x85,
    EXTENSION_UNIT = 4,
    EXTENSION_FRAME = 2, /* its length, and the type of the next */

    PDU_TYPE_UPLINK = 1,
    QFI_BITS = 0x3f,
    RQI_BIT = 0x40,
};

bool gtpu_read_fixed(const uint8_t *data, size_t present, size_t length, struct udpdk_gtpu *header)
{
    if (present < GTPU_FIXED_SIZE || (data[0] & VERSION_BITS) != VERSION_1 ||
        GTPU_FIXED_SIZE + (size_t)read16(data + 2) > length)
        return false;
    *header = (struct udpdk_gtpu){
        .teid = read32(data + 4), .payload_length = read16(data + 2), .type = data[1]};
    return true;
}

static void read_extension(uint8_t type, const uint8_t *content, size_t size,
                           struct udpdk_gtpu *header)
{
    if (type == EXTENSION_NR_RAN) {
        header->ran_container = content;
        header->ran_container_length = (uint32_t)size;
    } else if (type == EXTENSION_PDU_SESSION && content[0] >> 4 <= PDU_TYPE_UPLINK) {
        header->qfi = content[1] & QFI_BITS;
        header->flags &=
            (uint8_t) ~(UDPDK_GTPU_UPLINK | UDPDK_GTPU_RQI); /* set by an earlier container */
        header->flags |= UDPDK_GTPU_HAS_QFI | (content[0] >> 4        ? UDPDK_GTPU_UPLINK
                                               : content[1] & RQI_BIT ? UDPDK_GTPU_RQI
                                                                      : 0);
    } else {
        header->flags |= UDPDK_GTPU_HAS_OTHER;
    }
}

size_t gtpu_read_rest(const uint8_t *data, size_t present, struct udpdk_gtpu *header)
{
    size_t total = GTPU_FIXED_SIZE + (size_t)header->payload_length;
    size_t end = total < present ? total : present;
    size_t at = GTPU_FIXED_SIZE + OPTIONAL_SIZE;

    if (!(data[0] & (FLAG_N_PDU | FLAG_SEQUENCE | FLAG_EXTENSION)))
        return GTPU_FIXED_SIZE;
    if (at > end)
        return 0;
    header->sequence = data[0] & FLAG_SEQUENCE ? read16(data + GTPU_FIXED_SIZE) : 0;
    header->n_pdu = data[0] & FLAG_N_PDU ? data[GTPU_FIXED_SIZE + 2] : 0;
    header->flags = (data[0] & FLAG_SEQUENCE ? UDPDK_GTPU_HAS_SEQUENCE : 0) |
                    (data[0] & FLAG_N_PDU ? UDPDK_GTPU_HAS_N_PDU : 0);
    while ((data[0] & FLAG_EXTENSION) && data[at - 1] != 0) {
        size_t size = at < end ? (size_t)data[at] * EXTENSION_UNIT : 0;

        if (size == 0 || size > end - at)
            return 0;
        read_extension(data[at - 1], data + at + 1, size - EXTENSION_FRAME, header);
        at += size;
    }
    header->payload_length = (uint16_t)(total - at);
    return at;
}

static size_t extension_size(size_t content)
{
    return content
               ? (content + EXTENSION_FRAME + EXTENSION_UNIT - 1) / EXTENSION_UNIT * EXTENSION_UNIT
               : 0;
}

size_t gtpu_size(const struct udpdk_gtpu *header)
{
    size_t container = extension_size(header->ran_container_length);
    size_t extensions = container + (header->flags & UDPDK_GTPU_HAS_QFI ? EXTENSION_UNIT : 0);
    bool has_optional =
        extensions || (header->flags & (UDPDK_GTPU_HAS_SEQUENCE | UDPDK_GTPU_HAS_N_PDU));
    size_t more = (has_optional ? OPTIONAL_SIZE : 0) + extensions;

    if (header->qfi > QFI_BITS || container > (size_t)UINT8_MAX * EXTENSION_UNIT ||
        (container && !header->ran_container) || more + header->payload_length > UINT16_MAX)
        return 0;
    return GTPU_FIXED_SIZE + more;
}

/* Writes an extension header, and its type into the byte before `out`. Returns its end. */
static uint8_t *write_extension(uint8_t *out, uint8_t type, const void *content, size_t length)
{
    size_t size = extension_size(length);

    out[-1] = type;
    out[0] = (uint8_t)(size / EXTENSION_UNIT);
    memmove(out + 1, content, length);
    memset(out + 1 + length, 0, size - 1 - length);
    return out + size;
}

void gtpu_write(uint8_t *data, const struct udpdk_gtpu *header)
{
    size_t size = gtpu_size(header);
    bool is_uplink = header->flags & UDPDK_GTPU_UPLINK;
    const uint8_t session[] = {is_uplink ? PDU_TYPE_UPLINK << 4 : 0,
                               header->qfi |
                                   (!is_uplink && (header->flags & UDPDK_GTPU_RQI) ? RQI_BIT : 0)};
    uint8_t *out = data + GTPU_FIXED_SIZE + OPTIONAL_SIZE;

    data[0] = VERSION_1 | (header->flags & UDPDK_GTPU_HAS_SEQUENCE ? FLAG_SEQUENCE : 0) |
              (header->flags & UDPDK_GTPU_HAS_N_PDU ? FLAG_N_PDU : 0) |
              (size > GTPU_FIXED_SIZE + OPTIONAL_SIZE ? FLAG_EXTENSION : 0);
    data[1] = header->type;
    write16(data + 2, (uint16_t)(size - GTPU_FIXED_SIZE + header->payload_length));
    write32(data + 4, header->teid);
    if (size == GTPU_FIXED_SIZE)
        return;
    write32(data + GTPU_FIXED_SIZE,
            (uint32_t)header->sequence << 16 | (uint32_t)header->n_pdu << 8);
    if (header->ran_container_length)
        out = write_extension(out, EXTENSION_NR_RAN, header->ran_container,
                              header->ran_container_length);
    if (header->flags & UDPDK_GTPU_HAS_QFI)
        write_extension(out, EXTENSION_PDU_SESSION, session, sizeof(session));
}

/* The size of an IP header that UDP's follows, or zero. 20 bytes are present. */
static size_t ip_size_before_udp(uint16_t type, const uint8_t *ip)
{
    enum { FRAGMENT_BITS = 0x3fff };

    if (type == ETHER_TYPE_IPV6)
        return ip[offsetof(struct ipv6_header, next_header)] == IPPROTO_UDP
                   ? sizeof(struct ipv6_header)
                   : 0;
    return type == ETHER_TYPE_IPV4 && ip[offsetof(struct ipv4_header, protocol)] == IPPROTO_UDP &&
                   !(read16(ip + offsetof(struct ipv4_header, fragment)) & FRAGMENT_BITS)
               ? ipv4_header_length(ip[0])
               : 0;
}

uint32_t gtpu_teid_of_frame(const uint8_t *frame, size_t length)
{
    enum { AFTER_IP = sizeof(struct udp_header) + GTPU_FIXED_SIZE };
    size_t at = sizeof(struct ethernet_header);
    struct udpdk_gtpu header;

    if (length < at + sizeof(struct ipv4_header) + AFTER_IP)
        return 0;
    if (read16(frame + at - sizeof(uint16_t)) == ETHER_TYPE_VLAN)
        at += sizeof(struct vlan_tag);

    size_t ip_size = ip_size_before_udp(read16(frame + at - sizeof(uint16_t)), frame + at);

    at += ip_size;
    return ip_size > 0 && at + AFTER_IP <= length &&
                   read16(frame + at + offsetof(struct udp_header, destination_port)) ==
                       UDPDK_GTPU_PORT &&
                   gtpu_read_fixed(frame + at + sizeof(struct udp_header), GTPU_FIXED_SIZE,
                                   SIZE_MAX, &header)
               ? header.teid
               : 0;
}
