/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/pcapng.h"

#include <string.h>

enum {
    BLOCK_SECTION = 0x0a0d0d0a,
    BLOCK_INTERFACE = 1,
    BLOCK_STATISTICS = 5,
    BLOCK_PACKET = 6,
    BYTE_ORDER_MARK = 0x1a2b3c4d,
    LINK_ETHERNET = 1,
};

enum option {
    OPTION_END = 0,
    OPTION_COMMENT = 1,
    SECTION_APPLICATION = 4,
    INTERFACE_NAME = 2,
    INTERFACE_DESCRIPTION = 3,
    INTERFACE_RESOLUTION = 9,
    PACKET_FLAGS = 2,
    PACKET_QUEUE = 6,
    STATISTICS_LOST = 7,
};

static uint8_t *put_padded(uint8_t *out, const void *data, size_t size)
{
    memset(mempcpy(out, data, size), 0, -size % 4);
    return out + size + -size % 4;
}

static uint8_t *put_word(uint8_t *out, uint32_t word)
{
    return put_padded(out, &word, sizeof(word));
}

static uint8_t *put_halves(uint8_t *out, uint16_t first, uint16_t second)
{
    return put_padded(out, (uint16_t[]){first, second}, sizeof(uint32_t));
}

static uint8_t *put_time(uint8_t *out, uint64_t time_ns)
{
    return put_word(put_word(out, (uint32_t)(time_ns >> 32)), (uint32_t)time_ns);
}

static uint8_t *put_option(uint8_t *out, enum option code, const void *value, size_t size)
{
    return put_padded(put_halves(out, code, (uint16_t)size), value, size);
}

static uint8_t *put_text(uint8_t *out, enum option code, const char *text)
{
    size_t size = strnlen(text, PCAPNG_MAX_TEXT);

    while (size > 0 && (text[size] & 0xc0) == 0x80) /* not within a character */
        size--;
    return put_option(out, code, text, size);
}

static uint8_t *begin_block(uint8_t *block, uint32_t type)
{
    return put_word(put_word(block, type), 0);
}

static uint8_t *end_block(uint8_t *block, uint8_t *out)
{
    out = put_halves(out, OPTION_END, 0);

    uint32_t length = (uint32_t)(out - block) + sizeof(length);

    put_word(block + sizeof(uint32_t), length);
    return put_word(out, length);
}

uint8_t *pcapng_write_section(uint8_t *out, const char *application)
{
    const int64_t unknown_length = -1;
    uint8_t *at = put_halves(put_word(begin_block(out, BLOCK_SECTION), BYTE_ORDER_MARK), 1, 0);

    at = put_padded(at, &unknown_length, sizeof(unknown_length));
    return end_block(out, put_text(at, SECTION_APPLICATION, application));
}

uint8_t *pcapng_write_interface(uint8_t *out, const char *name, const char *description,
                                uint32_t snap_length)
{
    const uint8_t nanoseconds = 9;
    uint8_t *at = put_halves(begin_block(out, BLOCK_INTERFACE), LINK_ETHERNET, 0);

    at = put_text(put_word(at, snap_length), INTERFACE_NAME, name);
    at = put_text(at, INTERFACE_DESCRIPTION, description);
    return end_block(out, put_option(at, INTERFACE_RESOLUTION, &nanoseconds, sizeof(nanoseconds)));
}

uint8_t *pcapng_write_packet(uint8_t *out, const struct pcapng_packet *packet)
{
    uint8_t *at = put_word(begin_block(out, BLOCK_PACKET), packet->interface);

    at = put_word(put_word(put_time(at, packet->time_ns), packet->captured), packet->length);
    at = put_padded(at, packet->bytes, packet->captured);
    at = put_option(at, PACKET_FLAGS, &packet->direction, sizeof(packet->direction));
    at = put_option(at, PACKET_QUEUE, &packet->queue, sizeof(packet->queue));
    return end_block(out, packet->comment ? put_text(at, OPTION_COMMENT, packet->comment) : at);
}

uint8_t *pcapng_write_statistics(uint8_t *out, uint32_t interface, uint64_t time_ns, uint64_t lost)
{
    uint8_t *at = put_time(put_word(begin_block(out, BLOCK_STATISTICS), interface), time_ns);

    return end_block(out, put_option(at, STATISTICS_LOST, &lost, sizeof(lost)));
}
