/* SPDX-License-Identifier: BSD-3-Clause */
/* GTP-U (3GPP TS 29.281). The public header has the meaning of the fields. */
#pragma once

#include <stdbool.h>
#include <udpdk/gtpu.h>

enum { GTPU_FIXED_SIZE = 8 };

/*
 * Both take a message of `length` bytes, the first `present` of which are at `data`. The first
 * reads the fixed part, and the second goes on from there and returns the header's size, or zero.
 */
bool gtpu_read_fixed(const uint8_t *data, size_t present, size_t length, struct udpdk_gtpu *header);
size_t gtpu_read_rest(const uint8_t *data, size_t present, struct udpdk_gtpu *header);

/* The size of the header, or zero if a field is too large. */
size_t gtpu_size(const struct udpdk_gtpu *header);
void gtpu_write(uint8_t *data, const struct udpdk_gtpu *header);

/* Of an Ethernet frame with at most one tag. Zero unless it is unfragmented GTP-U. It checks
 * little. */
uint32_t gtpu_teid_of_frame(const uint8_t *frame, size_t length);
