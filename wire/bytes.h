/* SPDX-License-Identifier: BSD-3-Clause */
/* Big-endian numbers at any alignment. */
#pragma once

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t read16(const uint8_t *bytes)
{
    uint16_t number;

    memcpy(&number, bytes, sizeof(number));
    return ntohs(number);
}

static inline uint32_t read32(const uint8_t *bytes)
{
    uint32_t number;

    memcpy(&number, bytes, sizeof(number));
    return ntohl(number);
}

static inline void write16(uint8_t *bytes, uint16_t number)
{
    memcpy(bytes, &(uint16_t){htons(number)}, sizeof(number));
}

static inline void write32(uint8_t *bytes, uint32_t number)
{
    memcpy(bytes, &(uint32_t){htonl(number)}, sizeof(number));
}
